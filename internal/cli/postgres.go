package cli

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"strings"

	"github.com/go-logr/logr"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/certwatcher"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/chandler-catalog/chandler/internal/brokers/postgres"
	"github.com/chandler-catalog/chandler/internal/text"
	"github.com/chandler-catalog/chandler/osb"
)

type postgresFlags struct{ listen, dsn, config, stateDatabase, certFile, keyFile string }

func postgresCommand() *cobra.Command {
	var f postgresFlags
	cmd := &cobra.Command{
		Use:   "postgres",
		Short: "Offer the databases of a PostgreSQL server",
		Long: "Serve a broker whose instances are databases, and whose bindings are logins, until interrupted.\n" +
			"It needs PostgreSQL 14 or later, and a role with CREATEDB and CREATEROLE. Platforms log in with\n" +
			"CHANDLER_BROKER_USERNAME and CHANDLER_BROKER_PASSWORD. It logs JSON to standard error.",
		Example: "  export CHANDLER_BROKER_USERNAME=chandler CHANDLER_BROKER_PASSWORD=... PGPASSWORD=...\n" +
			"  chandler broker postgres --dsn postgresql://broker@db.example.com/postgres",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return f.serve(cmd.Context(), slog.New(slog.NewJSONHandler(cmd.ErrOrStderr(), nil)))
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.listen, "listen", "127.0.0.1:8080", "where to serve the broker, /healthz and /readyz")
	flags.StringVar(&f.dsn, "dsn", "", "the server and the role, as a URL or as key=value pairs (default: CHANDLER_BROKER_DSN, or libpq's PG* variables)")
	flags.StringVar(&f.config, "config", "", "a YAML file with the plans and the address that applications use (default: the plans small and large)")
	flags.StringVar(&f.stateDatabase, "state-database", "chandler_broker", "the database that the broker creates for its own tables")
	flags.StringVar(&f.certFile, "tls-cert-file", "", "a PEM certificate chain to serve HTTPS with; it is read again when it changes")
	flags.StringVar(&f.keyFile, "tls-key-file", "", "the certificate's PEM key")
	cmd.MarkFlagsRequiredTogether("tls-cert-file", "tls-key-file")
	return cmd
}

func (f postgresFlags) serve(ctx context.Context, logger *slog.Logger) error {
	login := osb.HandlerOptions{Username: os.Getenv("CHANDLER_BROKER_USERNAME"), Password: os.Getenv("CHANDLER_BROKER_PASSWORD")}
	if strings.TrimSpace(login.Username) == "" || strings.TrimSpace(login.Password) == "" || strings.Contains(login.Username, ":") {
		return errors.New("set CHANDLER_BROKER_USERNAME (with no colon) and CHANDLER_BROKER_PASSWORD to the login that platforms are to use")
	}
	config, err := f.readConfig()
	if err != nil {
		return err
	}
	admin, err := f.readDSN()
	if err != nil {
		return err
	}
	certificate, err := f.watchCertificate(ctx, logger)
	if err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", f.listen)
	if err != nil {
		return fmt.Errorf("%w; choose another HOST:PORT with --listen", err)
	}
	defer listener.Close()
	provider, err := postgres.Open(ctx, postgres.Options{Admin: admin, StateDatabase: f.stateDatabase, Config: config, Logger: logger})
	if err != nil {
		return err
	}
	defer provider.Close()
	return provider.Serve(ctx, listener, login, certificate)
}

func (f postgresFlags) readConfig() (config postgres.Config, err error) {
	var data []byte
	if f.config != "" {
		if data, err = os.ReadFile(f.config); err != nil {
			return config, fmt.Errorf("--config: %w", err)
		}
		// A file that was cut short would put the default limits on instances of the plans small and large.
		if len(bytes.TrimSpace(data)) == 0 {
			return config, fmt.Errorf("--config %s is empty; for the default plans, leave the flag out", f.config)
		}
	}
	if config, err = postgres.ParseConfig(data); err != nil {
		return config, fmt.Errorf("--config %s: %w", f.config, err)
	}
	return config, nil
}

func (f postgresFlags) readDSN() (*pgxpool.Config, error) {
	dsn := text.TrimCredential(cmp.Or(f.dsn, os.Getenv("CHANDLER_BROKER_DSN")))
	admin, err := pgxpool.ParseConfig(strings.TrimSpace(dsn))
	if unreadable, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("the DSN names a file that cannot be read: %w", unreadable)
	} else if err != nil {
		// The parser's error quotes the text, and cannot always tell which part is the password.
		return nil, errors.New("the DSN or a PG* variable is not valid; write postgresql://USER:PASSWORD@HOST:PORT/DATABASE?sslmode=MODE, with the password percent-encoded")
	}
	// The default, a database named after the role, seldom exists.
	admin.ConnConfig.Database = cmp.Or(admin.ConnConfig.Database, "postgres")
	return admin, nil
}

func (f postgresFlags) watchCertificate(ctx context.Context, logger *slog.Logger) (func(*tls.ClientHelloInfo) (*tls.Certificate, error), error) {
	if f.certFile+f.keyFile == "" {
		return nil, nil
	}
	log.SetLogger(logr.FromSlogHandler(logger.Handler()))
	watcher, err := certwatcher.New(f.certFile, f.keyFile)
	if err != nil {
		return nil, fmt.Errorf("--tls-cert-file and --tls-key-file: %w", err)
	}
	go func() {
		if err := watcher.Start(ctx); err != nil && ctx.Err() == nil {
			logger.Error("The certificate is not watched; restart the broker when it changes", "error", err)
		}
	}()
	return watcher.GetCertificate, nil
}
