package e2e

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"testing"
	"time"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/connection"
	"github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

func serverCA(server *httptest.Server) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
}

func TestOAuth2TokenIsKeptUntilTheBrokerRefusesIt(t *testing.T) {
	e := harness.Unregistered(t)
	const secret = harness.SecretPrefix + "client"
	var issued atomic.Int32
	issuer := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if id, given, _ := r.BasicAuth(); id != "chandler" || given != secret || r.FormValue("scope") != "read write" {
			w.WriteHeader(http.StatusUnauthorized)
			_, _ = fmt.Fprintf(w, `{"error":"invalid_client","error_description":%q}`, secret)
			return
		}
		token := fmt.Sprint(harness.SecretPrefix, issued.Add(1))
		e.Broker.SetBearerToken(token)
		_, _ = fmt.Fprintf(w, `{"access_token":%q,"token_type":"bearer","expires_in":3600}`, token)
	}))
	defer issuer.Close()
	broker, login := e.Broker.Object, e.Broker.Login
	login.Data = map[string][]byte{"clientID": []byte("chandler\n"), "clientSecret": []byte(secret + "-old")}
	broker.Spec.TLS = &v1.BrokerTLS{CABundle: serverCA(issuer)}
	broker.Spec.Auth = &v1.BrokerAuth{OAuth2: &v1.OAuth2Auth{TokenURL: issuer.URL, Scopes: []string{"read", "write"}, SecretRef: v1.LocalReference{Name: login.Name}}}
	e.Create(login, broker)
	e.WaitStalled(broker, condition.Unauthorized, login.Name, "invalid_client")
	e.WantCalls(faultybroker.Catalog, 0)

	e.Edit(login, func() { login.Data["clientSecret"] = []byte(secret + "\r\n") })
	e.WaitReady(broker)
	e.Provision("one")
	e.Bind("app", "one")
	if n := issued.Load(); n != 1 {
		t.Errorf("%d tokens were issued, where one would do", n)
	}

	e.Broker.SetBearerToken("revoked")
	e.Provision("two")
	e.WantCalls(faultybroker.Provision, 3)
	if n := issued.Load(); n != 2 {
		t.Errorf("%d tokens were issued in all", n)
	}
}

// clientCertificate returns the data of a TLS Secret.
func clientCertificate(e *harness.Env, name string) map[string][]byte {
	e.T.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	e.Must(err)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, NotAfter: time.Now().Add(time.Hour)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	e.Must(err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	e.Must(err)
	return map[string][]byte{
		"tls.crt": pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		"tls.key": pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}),
	}
}

func TestClientCertificateIsShownAndCanBeReplaced(t *testing.T) {
	e := harness.Unregistered(t)
	target, err := url.Parse(e.Broker.URL())
	e.Must(err)
	front := httptest.NewUnstartedServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(target)
		r.Out.Header.Set("Client", r.In.TLS.PeerCertificates[0].Subject.CommonName)
	}})
	front.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	front.StartTLS()
	defer front.Close()

	first, second := clientCertificate(e, "first"), clientCertificate(e, "second")
	broker, secret := e.Broker.Object, e.Secret(e.Namespace+"-certificate")
	secret.Namespace, secret.Data = harness.GlobalNamespace, map[string][]byte{"tls.crt": first["tls.crt"], "tls.key": second["tls.key"]}
	broker.Spec.URL, broker.Spec.TLS = front.URL, &v1.BrokerTLS{CABundle: serverCA(front), ClientCertSecretRef: &v1.LocalReference{Name: secret.Name}}
	e.Create(secret, e.Broker.Login, broker)
	e.WaitStalled(broker, connection.ReasonSecretInvalid, secret.Name, "tls.key")

	e.Edit(secret, func() { secret.Data = first })
	e.WaitReady(broker)
	e.Provision("one")
	before := broker.Status.Connection
	e.Edit(secret, func() { secret.Data = second })
	e.WaitFor(broker, "a new connection", func() bool { return broker.Status.Connection != before })
	e.Provision("two")
	calls := e.WantCalls(faultybroker.Provision, 2)
	if a, b := calls[0].Header.Get("Client"), calls[1].Header.Get("Client"); a != "first" || b != "second" {
		t.Errorf("the certificates were %q and %q", a, b)
	}
	e.WaitFor(secret, "its finalizer", func() bool { return len(secret.Finalizers) == 1 })
}
