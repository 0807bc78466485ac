// Package check calls a broker as a platform would, and reports where it departs from the
// Open Service Broker API.
package check

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net/http"
	"time"

	"github.com/chandler-catalog/chandler/internal/parameters"
	"github.com/chandler-catalog/chandler/internal/text"
	"github.com/chandler-catalog/chandler/osb"
)

// The default limits on one call, and on one asynchronous operation.
const (
	DefaultTimeout = time.Minute
	DefaultWait    = 30 * time.Minute
)

// Options say which broker to check, and how far.
type Options struct {
	URL   string
	Login Login
	TLS   *tls.Config
	// APIVersion pins a version. The default is the newest that the broker accepts.
	APIVersion string
	// Timeout bounds one call, and Wait one asynchronous operation.
	Timeout, Wait time.Duration
	// Lifecycle, if set, lets the check create and delete an instance and its bindings. Without it, only GET is sent.
	Lifecycle *Lifecycle
	// Progress is called with each new id before it is sent, so that the ids are known even if the process is killed.
	Progress func(format string, args ...any)
}

// Login is a token, or a username and password, or nothing.
type Login struct{ Username, Password, Token string }

func (l Login) authenticator() osb.Authenticator {
	switch {
	case l.Token != "":
		return osb.BearerToken(l.Token)
	case l != Login{}:
		return osb.BasicAuth(l.Username, l.Password)
	}
	return nil
}

// Lifecycle says what to order. Each of Class, Plan and SecondPlan is a name or an id.
type Lifecycle struct {
	// Class may be empty if the catalog has one service.
	Class, Plan string
	// SecondPlan, if set, is a plan that the instance may be moved to.
	SecondPlan                 string
	Parameters, BindParameters parameters.Set
}

// checker is one run. It makes one call at a time.
type checker struct {
	opts     Options
	recorder *recorder
	client   *osb.Client
	// secrets are redacted from the broker's messages.
	secrets     []string
	interrupted func() bool

	report Report
	// findingCounts counts the findings of each rule that was tested.
	findingCounts map[string]int
	// created holds every resource for which a create was sent, oldest first.
	created []*resource
}

// Run checks a broker. It returns an error only for invalid options.
//
// When ctx ends, Run lets a change that is in progress finish, and deletes what it created before it returns.
func Run(ctx context.Context, opts Options) (Report, error) {
	opts.Timeout, opts.Wait = cmp.Or(opts.Timeout, DefaultTimeout), cmp.Or(opts.Wait, DefaultWait)
	if opts.Progress == nil {
		opts.Progress = func(string, ...any) {}
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: opts.TLS.Clone(), ForceAttemptHTTP2: true}
	defer transport.CloseIdleConnections()
	c := &checker{
		opts: opts, recorder: &recorder{next: transport}, findingCounts: map[string]int{},
		interrupted: func() bool { return ctx.Err() != nil },
		report:      Report{Version: reportVersion, Passed: []string{}, Findings: []Finding{}, Skipped: []string{}, Left: []Leftover{}},
	}
	if err := c.connect(opts.APIVersion); err != nil {
		return Report{}, err
	}
	err := c.run(ctx)
	c.cleanUp(ctx)
	if ctx.Err() != nil {
		err = errors.New("it was interrupted")
	}
	if err != nil {
		c.report.Stopped = text.Clean(err.Error(), maxSeen)
	}
	return c.report, nil
}

func (c *checker) connect(version string) (err error) {
	c.client, err = osb.NewClient(osb.ClientConfig{
		URL: c.opts.URL, Auth: c.opts.Login.authenticator(), Transport: c.recorder, APIVersion: version, Timeout: c.opts.Timeout,
	})
	return err
}

func (c *checker) run(ctx context.Context) error {
	if c.opts.Lifecycle != nil {
		c.addSecrets(c.opts.Lifecycle.Parameters.Secrets)
		c.addSecrets(c.opts.Lifecycle.BindParameters.Secrets)
	}
	offered, err := c.negotiate(ctx)
	if err != nil {
		return err
	}
	c.checkCatalog(offered)
	c.checkStableIDs(ctx, offered)
	c.checkLogin(ctx)
	c.checkUnknownInstance(ctx, offered)
	if c.opts.Lifecycle == nil {
		c.skip("the lifecycle, which makes and deletes a real instance; add --lifecycle --plan PLAN")
		return nil
	}
	l, err := c.newLifecycleRun(offered)
	if err != nil {
		return err
	}
	return l.run(ctx)
}

// supports reports whether the API version in use is at least this one. All have four characters, so they sort as strings.
func (c *checker) supports(version string) bool { return c.client.APIVersion() >= version }
