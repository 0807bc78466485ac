package controller

import (
	"log/slog"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// maxVerbosity stays below the levels at which Kubernetes' client prints requests and their bodies.
const maxVerbosity = 4

// discreet returns a logger that cannot be turned up far enough to print a Secret.
func discreet(logger logr.Logger) logr.Logger {
	if logger.IsZero() {
		logger = logr.FromSlogHandler(slog.Default().Handler())
	}
	logger = logger.WithSink(capped{logger.GetSink()})
	// Parts of controller-runtime know only its global logger. The first call sets it.
	log.SetLogger(logger)
	return logger
}

type capped struct{ logr.LogSink }

func (c capped) Enabled(level int) bool { return level <= maxVerbosity && c.LogSink.Enabled(level) }

func (c capped) WithName(name string) logr.LogSink { return capped{c.LogSink.WithName(name)} }

func (c capped) WithValues(pairs ...any) logr.LogSink { return capped{c.LogSink.WithValues(pairs...)} }
