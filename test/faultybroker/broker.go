// Package faultybroker is a scriptable Open Service Broker for tests of a platform.
//
// Left alone it is a strict, correct broker of API 2.17 that offers [DefaultService]. Scripts make
// it misbehave, and its ledger says what the platform asked for and what that left behind:
//
//	b := faultybroker.Start(t, faultybroker.Options{})
//	b.Next(faultybroker.Provision).AfterWork().Drop()
//	b.Every(faultybroker.Bind).Async(faultybroker.Async{Polls: 2})
//	outage := b.Every(faultybroker.Deprovision).Named("orders").Reply(503, "")
//	...
//	outage.Clear()
//	...
//	leaked, broken := b.LiveInstances(), b.Violations()
//
// It is written from the standard and shares no code with package osb, so that a misreading in
// one shows up in the other. All methods are safe for concurrent use, hooks included.
package faultybroker

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"math/big"
	"net"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// The login that a new broker expects.
const (
	Username = "platform"
	Password = "faulty-broker-login-password"
)

// Options are fixed for a broker's life. The zero value serves plain HTTP at the root.
type Options struct {
	// TLS serves HTTPS with a certificate that [Broker.CABundle] verifies.
	TLS bool
	// PathPrefix, such as "/osb", comes before "/v2".
	PathPrefix string
}

// Broker is a running broker.
type Broker struct {
	addr, prefix string
	tls          *tls.Config
	caBundle     []byte
	anchor       [2]net.Conn

	mu            sync.Mutex
	server        *http.Server // nil while down
	listener      *net.TCPListener
	closed        bool
	authorization string
	versions      []string
	quirks        Quirk
	scripts       []*Script
	onBind        func(*Binding)
	serial        int
	catalog       catalog
	ledger
}

// Start starts a broker that stops when the test ends.
func Start(t testing.TB, opts Options) *Broker {
	t.Helper()
	b, err := New(opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(b.Close)
	return b
}

// New starts a broker on a free loopback port. The caller must Close it.
func New(opts Options) (*Broker, error) {
	b := &Broker{ledger: newLedger()}
	if p := strings.Trim(opts.PathPrefix, "/"); p != "" {
		b.prefix = "/" + p
	}
	b.SetBasicAuth(Username, Password)
	b.SetVersions("2.11", "2.12", "2.13", "2.14", "2.15", "2.16", "2.17")
	b.SetCatalog(DefaultService())
	if opts.TLS {
		if err := b.certify(); err != nil {
			return nil, fmt.Errorf("make a certificate: %w", err)
		}
	}
	l, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	b.addr = l.Addr().String()
	// An idle connection keeps the system from handing out the port while the broker is down.
	if b.anchor[0], err = new(net.Dialer).DialContext(context.Background(), "tcp", b.addr); err == nil {
		if b.anchor[1], err = l.Accept(); err != nil {
			_ = b.anchor[0].Close()
		}
	}
	if err != nil {
		_ = l.Close()
		return nil, err
	}
	b.listen(l)
	return b, nil
}

func (b *Broker) listen(l net.Listener) {
	b.listener = l.(*net.TCPListener)
	if b.tls != nil {
		l = tls.NewListener(l, b.tls)
	}
	server := &http.Server{
		Handler:           http.HandlerFunc(b.serve),
		ReadHeaderTimeout: time.Minute,
		ErrorLog:          log.New(io.Discard, "", 0), // tests fail handshakes on purpose
	}
	b.server = server
	go func() { _ = server.Serve(l) }()
}

func (b *Broker) certify() error {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return err
	}
	cert := &x509.Certificate{
		SerialNumber: big.NewInt(1),
		NotBefore:    time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(1, 0, 0),
		IsCA: true, BasicConstraintsValid: true,
		KeyUsage:    x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, DNSNames: []string{"localhost"},
	}
	cert.Subject.CommonName = "faulty broker"
	der, err := x509.CreateCertificate(rand.Reader, cert, cert, public, private)
	if err != nil {
		return err
	}
	b.caBundle = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
	b.tls = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}}}
	return nil
}

// URL is the address to register, path prefix included.
func (b *Broker) URL() string {
	if b.tls != nil {
		return "https://" + b.addr + b.prefix
	}
	return "http://" + b.addr + b.prefix
}

// CABundle returns the PEM certificate that verifies a TLS broker.
func (b *Broker) CABundle() []byte { return b.caBundle }

// Down cuts every connection and refuses new ones. The ledger and scripts are kept.
func (b *Broker) Down() {
	b.mu.Lock()
	server, listener := b.server, b.listener
	b.server = nil
	b.mu.Unlock()
	if server != nil {
		stopListening(listener) // the server may not have taken it over yet
		_ = server.Close()
	}
}

// stopListening frees the port at once. Closing is not enough: a program that another test is starting holds a copy
// of the socket for a moment, which would go on listening.
func stopListening(l *net.TCPListener) {
	if socket, err := l.SyscallConn(); err == nil {
		_ = socket.Control(func(fd uintptr) { _ = syscall.Shutdown(int(fd), syscall.SHUT_RDWR) })
	}
	_ = l.Close()
}

// Up brings the broker back on the same port.
func (b *Broker) Up() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return net.ErrClosed
	}
	if b.server != nil {
		return nil
	}
	if b.has(NewIDsOnRestart) {
		if err := b.renumber(); err != nil {
			return err
		}
	}
	l, err := new(net.ListenConfig).Listen(context.Background(), "tcp", b.addr)
	if err != nil {
		return err
	}
	b.listen(l)
	return nil
}

// Close stops the broker for good. The ledger can still be read.
func (b *Broker) Close() {
	b.locked(func() { b.closed = true })
	b.Down()
	for _, c := range b.anchor {
		_ = c.Close()
	}
}

// SetBasicAuth makes this the only login that the broker accepts.
func (b *Broker) SetBasicAuth(username, password string) {
	b.locked(func() { b.authorization = "Basic " + base64.StdEncoding.EncodeToString([]byte(username+":"+password)) })
}

// SetBearerToken makes this the only login that the broker accepts.
func (b *Broker) SetBearerToken(token string) {
	b.locked(func() { b.authorization = "Bearer " + token })
}

// SetNoAuth makes the broker accept every caller.
func (b *Broker) SetNoAuth() { b.locked(func() { b.authorization = "" }) }

// SetVersions lists the API versions that the broker accepts: at first, 2.11 to 2.17.
func (b *Broker) SetVersions(versions ...string) { b.locked(func() { b.versions = versions }) }

// OnBind lets edit set the Credentials, Endpoints, ExpiresAt, RenewBefore and Extra of each new
// binding. Unlike a hook, it runs with the broker locked and must not call it. Nil removes it.
func (b *Broker) OnBind(edit func(*Binding)) { b.locked(func() { b.onBind = edit }) }

func (b *Broker) locked(f func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	f()
}
