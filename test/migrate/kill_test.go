package migrate_test

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

// killedAfter runs a migration through a proxy, which kills it once the API server has carried out
// this many writes, and before it hears of the last. It reports false if the migration ended first.
func (s *site) killedAfter(writes int, flags ...string) bool {
	s.T.Helper()
	target, err := url.Parse(s.Config.Host)
	s.Must(err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	proxy.Transport, err = rest.TransportFor(s.Config)
	s.Must(err)

	kubeconfig := filepath.Join(s.T.TempDir(), "kubeconfig")
	cmd := exec.CommandContext(s.T.Context(), harness.Binary(s.T), s.args(append(flags, "--kubeconfig", kubeconfig)...)...)
	var mu sync.Mutex
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet || r.URL.Query().Has("dryRun") {
			proxy.ServeHTTP(w, r)
			return
		}
		mu.Lock()
		defer mu.Unlock()
		if writes == 0 {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		reply := httptest.NewRecorder()
		if proxy.ServeHTTP(reply, r); reply.Code < http.StatusMultipleChoices {
			writes--
		}
		if writes == 0 {
			_ = cmd.Process.Kill() // Its exit code tells.
			return
		}
		w.Header().Set("Content-Type", reply.Header().Get("Content-Type"))
		w.WriteHeader(reply.Code)
		_, _ = w.Write(reply.Body.Bytes())
	}))
	defer server.Close()
	s.Must(os.WriteFile(kubeconfig, fmt.Appendf(nil,
		`{"apiVersion":"v1","kind":"Config","current-context":"c","clusters":[{"name":"c","cluster":{"server":%q}}],"contexts":[{"name":"c","context":{"cluster":"c"}}]}`, server.URL), 0o600))
	var out strings.Builder
	cmd.Stdout, cmd.Stderr = &out, &out
	mu.Lock()
	err = cmd.Start()
	mu.Unlock()
	s.Must(err)
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() > 0 {
		s.T.Fatalf("%v\n%s", err, &out)
	}
	return !cmd.ProcessState.Success()
}

func TestAKillAfterAnyWriteLosesNothing(t *testing.T) {
	s := newSite(t)
	s.pair("db")
	oldInstance, oldBinding := s.old[4], s.old[5]
	hook := s.deadWebhook()
	kills := 0
	for ; s.killedAfter(1) && kills < 20; kills++ {
		s.wantUntouched()
		secret := s.Secret("db-secret")
		s.Get(secret)
		s.Get(oldInstance)
		s.Get(oldBinding)
		// An old object may be deleted as soon as it has no finalizer.
		if oldBinding.GetFinalizers() == nil && (secret.OwnerReferences != nil || !s.Exists(s.newBinding("db"))) ||
			oldInstance.GetFinalizers() == nil && !s.Exists(s.newInstance("db")) {
			t.Fatalf("after write %d, an old object was let go too early", kills+1)
		}
	}
	// The reply Secret, receipt, login, broker, Secret, webhook, two new objects and three old ones.
	if kills != 11 {
		t.Errorf("want a kill after each of 11 writes, got %d", kills)
	}
	s.WaitReady(s.newInstance("db"), s.newBinding("db"))
	s.wantUntouched()
	if s.Exists(hook) {
		t.Error("the old webhook is still there")
	}

	first, err := os.ReadFile(s.backup)
	s.Must(err)
	wantText(t, string(first), "kind: MutatingWebhookConfiguration", "keystore: /wD+", "externalID: "+s.bindingID("db"), "provisionStatus: Provisioned")
	if info, err := os.Stat(s.backup); err != nil || info.Mode().Perm() != 0o600 || strings.Count(string(first), oldFinalizer) != 3 {
		t.Errorf("want the first backup kept, and private; got %v, %v\n%s", info.Mode(), err, first)
	}
}

func TestFiftyPairsMoveDespiteKillsAndThenRotateAndDelete(t *testing.T) {
	const pairs = 50
	s := newSite(t)
	var instances, bindings []client.Object
	for i := range pairs {
		name := fmt.Sprint("db", i)
		s.pair(name)
		instances, bindings = append(instances, s.newInstance(name)), append(bindings, s.newBinding(name))
	}
	canary := s.ConfigMap("canary")
	canary.OwnerReferences = ownedBy(s.old[len(s.old)-1])
	s.Create(canary)

	// There are seven writes to a pair. The kills come among the Secrets, and among the takeovers.
	for _, writes := range []int{pairs * 5 / 2, pairs * 5 / 2} {
		if !s.killedAfter(writes, "--deletion-policy=Delete") {
			t.Fatal("the migration ended before its kill")
		}
		s.wantUntouched()
	}
	wantText(t, s.migrate("--deletion-policy=Delete").OK(), "is taken over", "can now be uninstalled")
	s.WaitReady(slices.Concat(instances, bindings)...)
	s.wantUntouched()

	for _, old := range s.old {
		s.Remove(old)
	}
	s.old = nil
	s.WaitGone(canary)
	s.wantUntouched()

	for _, obj := range bindings[:3] {
		binding := obj.(*v1.ServiceBinding)
		s.Edit(binding, func() { binding.Spec.Rotation = &v1.Rotation{Overlap: harness.Duration(0)} })
		s.Chandler("rotate", "binding", binding.Name, "-n", s.Namespace).OK()
		s.WaitFor(binding, "the old credentials to be revoked", func() bool {
			was, _ := s.Broker.Binding(s.bindingID(binding.Name))
			return !was.Alive && binding.Status.ExternalID != was.ID
		})
		if is, _ := s.Broker.Binding(binding.Status.ExternalID); s.Credentials(binding)["password"] != is.Password || !is.Alive {
			t.Errorf("binding %s does not have its new password", binding.Name)
		}
	}
	for _, call := range s.WantCalls(faultybroker.Bind, 3) {
		if got := clusterIn(call); got != formerCluster {
			t.Errorf("a bind names cluster %q", got)
		}
	}

	all := slices.Concat(bindings, instances)
	s.Delete(all...)
	s.WaitGone(all...)
	var secrets corev1.SecretList
	s.Must(s.Client.List(t.Context(), &secrets, client.InNamespace(s.Namespace)))
	if i, b := len(s.Broker.LiveInstances()), len(s.Broker.LiveBindings()); i+b > 0 || len(secrets.Items) != 1 {
		t.Errorf("%d instances, %d bindings and %d Secrets besides the login are left", i, b, len(secrets.Items)-1)
	}
}
