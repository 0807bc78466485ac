package harness

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"
)

// Result is how a command ended.
type Result struct {
	Stdout, Stderr string
	Code           int

	t    testing.TB
	line string
}

// OK fails the test unless the command succeeded, and returns its output.
func (r Result) OK() string {
	r.t.Helper()
	if r.Code != 0 {
		r.t.Fatalf("%s: exit code %d\n%s%s", r.line, r.Code, r.Stdout, r.Stderr)
	}
	return r.Stdout
}

// Fails fails the test unless the command failed with all these texts on its standard error.
func (r Result) Fails(texts ...string) {
	r.t.Helper()
	if r.Code == 0 || !containsAll(r.Stderr, texts) {
		r.t.Errorf("%s: want a failure that says %q, got exit code %d\n%s%s", r.line, texts, r.Code, r.Stdout, r.Stderr)
	}
}

// Chandler runs the chandler command as an administrator. Name the namespace in args.
func (e *Env) Chandler(args ...string) Result {
	e.T.Helper()
	return e.Run("", Binary(e.T), args...)
}

// Kubectl runs kubectl as an administrator, in the test's namespace unless args name another.
func (e *Env) Kubectl(args ...string) Result {
	e.T.Helper()
	return e.KubectlWith("", args...)
}

// KubectlWith is [Env.Kubectl] with this standard input.
func (e *Env) KubectlWith(stdin string, args ...string) Result {
	e.T.Helper()
	return e.Run(stdin, e.ControlPlane.Kubectl, append([]string{"--namespace", e.Namespace}, args...)...)
}

// Apply runs kubectl apply on a manifest, with $NAMESPACE and $CLASS replaced by the test's own.
func (e *Env) Apply(manifest string, args ...string) Result {
	e.T.Helper()
	manifest = strings.NewReplacer("$NAMESPACE", e.Namespace, "$CLASS", e.Broker.Service.Name).Replace(manifest)
	return e.KubectlWith(manifest, append([]string{"apply", "-f", "-"}, args...)...)
}

// Run runs any program with KUBECONFIG set to the cluster's.
func (e *Env) Run(stdin, program string, args ...string) Result {
	e.T.Helper()
	ctx, cancel := context.WithTimeout(e.T.Context(), 2*Timeout)
	defer cancel()
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(ctx, program, args...)
	// The user's own cache and preferences stay out of it.
	cmd.Env = append(os.Environ(), "KUBECONFIG="+e.Kubeconfig, "KUBECACHEDIR="+e.Kubeconfig+".cache", "KUBERC=off")
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	err := cmd.Run()
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited || ctx.Err() != nil {
		e.T.Fatalf("%s: %v\n%s%s", cmd, errors.Join(err, ctx.Err()), &stdout, &stderr)
	}
	return Result{Stdout: stdout.String(), Stderr: stderr.String(), Code: cmd.ProcessState.ExitCode(), t: e.T, line: cmd.String()}
}
