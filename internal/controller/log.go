package controller

import (
	"log/slog"
	"slices"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// maxVerbosity stays below the levels at which Kubernetes' client prints requests and their bodies.
const maxVerbosity = 4

// discreet returns a logger whose verbosity cannot be raised far enough to print a Secret.
func discreet(logger logr.Logger) logr.Logger {
	if logger.IsZero() {
		logger = logr.FromSlogHandler(slog.Default().Handler())
	}
	logger = logger.WithSink(capped{LogSink: logger.GetSink()})
	// Parts of controller-runtime know only its global logger. The first call sets it.
	log.SetLogger(logger)
	return logger
}

// capped limits the verbosity. It also delays formatting its values until a line is written, since most reconciles write none.
type capped struct {
	logr.LogSink
	values []any
}

func (c capped) Enabled(level int) bool { return level <= maxVerbosity && c.LogSink.Enabled(level) }

func (c capped) WithName(name string) logr.LogSink { return capped{c.LogSink.WithName(name), c.values} }

func (c capped) WithValues(pairs ...any) logr.LogSink {
	return capped{c.LogSink, slices.Concat(c.values, pairs)}
}

func (c capped) Info(level int, message string, pairs ...any) {
	c.LogSink.Info(level, message, slices.Concat(c.values, pairs)...)
}

func (c capped) Error(err error, message string, pairs ...any) {
	// controller-runtime reports the lease that a clean stop gives up as lost.
	if message == "error received after stop sequence was engaged" && err != nil && err.Error() == "leader election lost" {
		return
	}
	c.LogSink.Error(err, message, slices.Concat(c.values, pairs)...)
}
