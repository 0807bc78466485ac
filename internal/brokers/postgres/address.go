package postgres

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/chandler-catalog/chandler/internal/text"
)

type endpoint struct {
	host string
	port uint16
}

func (e endpoint) String() string { return net.JoinHostPort(e.host, strconv.Itoa(int(e.port))) }

func (e endpoint) isSocket() bool {
	network, _ := pgconn.NetworkAddress(e.host, e.port)
	return network != "tcp"
}

// address is how applications reach the server.
type address struct {
	Host         string `json:"host"`
	Port         uint16 `json:"port"`
	SSLMode      string `json:"sslmode"`
	Certificates string `json:"certificates"`
	// CertificatesFile is read into Certificates by complete.
	CertificatesFile string `json:"certificatesFile"`
	// candidates are the hosts that may be the primary, as applications name them. complete sets them.
	candidates []endpoint
}

// complete fills in what the configuration omits from the admin's connection settings.
func (a *address) complete(admin *pgconn.Config, log *slog.Logger) error {
	for _, host := range hostsOf(admin) {
		if a.Host != "" {
			// One name stands for all the hosts, so it has one port.
			a.Port = cmp.Or(a.Port, host.port)
		}
		candidate := a.translate(host)
		if candidate.isSocket() {
			return errors.New("no host is known that applications could reach; name one in --dsn or PGHOST, or as server.host in --config")
		}
		if !slices.Contains(a.candidates, candidate) {
			a.candidates = append(a.candidates, candidate)
		}
	}
	if len(a.candidates) > 1 {
		log.Warn("A binding's host and uri name the primary of the time, and only its failover-uri follows a failover; " +
			"if one name always leads to the primary, set it as server.host")
	}
	if a.CertificatesFile != "" {
		pem, err := os.ReadFile(a.CertificatesFile)
		if err != nil {
			return fmt.Errorf("server.certificatesFile: %w", err)
		}
		a.Certificates = string(text.Decode(pem))
		if err := checkCertificates("server.certificatesFile", a.Certificates); err != nil {
			return err
		}
	}
	if a.SSLMode == "" {
		a.SSLMode = sslModeOf(admin)
		if a.verifies() {
			// An application that has no CA certificate where its client looks would fail at its next rotation.
			log.Warn("The broker verifies the server's certificate, but applications get sslmode=require, which does not; "+
				"set server.sslmode and server.certificatesFile so that they verify it too, or set server.sslmode to require", "dsnSSLMode", a.SSLMode)
			a.SSLMode = "require"
		}
	}
	if a.verifies() && a.Certificates == "" {
		log.Warn("Applications are told to verify the server, but get no CA certificate to do it with; set server.certificatesFile")
	}
	return nil
}

// translate returns what applications call one of the DSN's hosts.
func (a address) translate(host endpoint) endpoint {
	return endpoint{cmp.Or(a.Host, host.host), cmp.Or(a.Port, host.port)}
}

func (a address) verifies() bool { return strings.HasPrefix(a.SSLMode, "verify-") }

// sslModeOf returns the sslmode that a DSN amounts to. It is empty if the DSN leaves open whether TLS is used.
func sslModeOf(admin *pgconn.Config) string {
	config := admin.TLSConfig
	eitherWay := slices.ContainsFunc(admin.Fallbacks, func(f *pgconn.FallbackConfig) bool { return (f.TLSConfig == nil) != (config == nil) })
	switch {
	case eitherWay || endpoint{admin.Host, admin.Port}.isSocket():
		return ""
	case config == nil:
		return "disable"
	case !config.InsecureSkipVerify:
		return "verify-full"
	case config.VerifyPeerCertificate != nil:
		return "verify-ca"
	}
	return "require"
}
