package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/actions"
	"github.com/chandler-catalog/chandler/internal/workload"
)

// deliveryFlags holds the flags of bind that say how credentials reach applications over time.
type deliveryFlags struct {
	restart        restartFlag
	every, overlap optionalDuration
	expose         bool
	exposeName     string
}

func (f *deliveryFlags) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.Var(&f.restart, "restart",
		"What to restart when the credentials change: all, none, or `WORKLOADS` such as deployment/web,statefulset/jobs "+
			"(default: all that use the Secret, if the credentials expire or rotate on a schedule)")
	completeFlag(cmd, "restart", cobra.FixedCompletions([]string{"all", "none", "deployment/", "statefulset/", "daemonset/"}, cobra.ShellCompDirectiveNoFileComp))
	flags.Var(&f.every, "rotate-every", "Replace the credentials on a schedule, such as 720h")
	flags.Var(&f.overlap, "overlap", "How long old credentials keep working once applications have the new ones (default: 1h)")
	flags.BoolVar(&f.expose, "expose", false, "Make a Service that leads to the service, named like the binding")
	flags.StringVar(&f.exposeName, "expose-name", "", "As --expose, with this name for the Service")
}

// apply puts the flags in a new binding. lifetime is that of its credentials, or zero if that is not known.
func (f *deliveryFlags) apply(ctx context.Context, s *session, b *v1.ServiceBinding, lifetime time.Duration) error {
	b.Spec.Restart, b.Spec.RestartAll = f.restart.workloads, f.restart.all
	if f.every.value != nil || f.overlap.value != nil {
		b.Spec.Rotation = &v1.Rotation{Every: f.every.value, Overlap: f.overlap.value}
	}
	if f.expose || f.exposeName != "" {
		b.Spec.Expose = &v1.Expose{Service: &v1.ExposedService{Name: f.exposeName}}
	}
	if f.restart.String() != "" || lifetime == 0 && f.every.value == nil {
		return nil
	}
	// These credentials will be replaced with nobody watching, which breaks every pod that is not restarted.
	allowed, err := s.client.MayRestartAll(ctx, b.Namespace)
	if allowed {
		b.Spec.RestartAll = new(true)
	}
	return err
}

// explainRotation says that a new binding's credentials will be replaced, and what then happens to the pods that use them.
func explainRotation(ctx context.Context, s *session, b *v1.ServiceBinding, lifetime time.Duration) {
	if lifetime == 0 && !s.dryRun() {
		// After --wait, the status has what the broker said.
		if obj, err := s.client.Get(ctx, actions.RefOf(b)); err == nil && obj.(*v1.ServiceBinding).Status.ExpiresAt != nil {
			lifetime = time.Until(obj.(*v1.ServiceBinding).Status.ExpiresAt.Time).Round(time.Second)
		}
	}
	var when string
	switch every := valueOf(b.Spec.Rotation).Every; {
	case lifetime != 0:
		when = "the credentials expire after " + duration.HumanDuration(lifetime) + ", and are replaced before that"
	case every != nil:
		when = "the credentials are replaced every " + duration.HumanDuration(every.Duration)
	default:
		return
	}
	switch {
	case workload.RestartsAll(b):
		s.note("%s; every Deployment, StatefulSet and DaemonSet that uses the Secret is then restarted", when)
	case b.Spec.RestartAll != nil || len(b.Spec.Restart) > 0:
		s.note("%s", when)
	default:
		s.warn(when + ", but no pod is restarted, so one that reads them only when it starts will fail. " +
			"Whoever may patch the namespace's workloads can have them restarted: " + workload.RestartAllCommand(b))
	}
}

// An optionalDuration is a flag that tells zero from unset.
type optionalDuration struct{ value *metav1.Duration }

func (d *optionalDuration) Type() string { return "duration" }

func (d *optionalDuration) String() string {
	if d.value == nil {
		return ""
	}
	return d.value.Duration.String()
}

func (d *optionalDuration) Set(word string) error {
	parsed, err := time.ParseDuration(word)
	if err != nil || parsed < 0 {
		return errors.New("give a duration in s, m or h, such as 90s, or 720h for 30 days")
	}
	d.value = &metav1.Duration{Duration: parsed}
	return nil
}

// A restartFlag is the value of --restart, which may be repeated.
type restartFlag struct {
	given     []string
	all       *bool
	workloads []v1.Workload
}

var workloadKinds = map[string]v1.WorkloadKind{
	"deployment": v1.WorkloadDeployment, "deployments": v1.WorkloadDeployment, "deploy": v1.WorkloadDeployment,
	"statefulset": v1.WorkloadStatefulSet, "statefulsets": v1.WorkloadStatefulSet, "sts": v1.WorkloadStatefulSet,
	"daemonset": v1.WorkloadDaemonSet, "daemonsets": v1.WorkloadDaemonSet, "ds": v1.WorkloadDaemonSet,
}

func (f *restartFlag) Type() string   { return "string" }
func (f *restartFlag) String() string { return strings.Join(f.given, ",") }

func (f *restartFlag) Set(list string) error {
	for word := range strings.SplitSeq(list, ",") {
		word = strings.TrimSpace(word)
		kindName, name, _ := strings.Cut(word, "/")
		kind, known := workloadKinds[strings.TrimSuffix(strings.ToLower(kindName), ".apps")]
		switch target := (v1.Workload{Kind: kind, LocalReference: v1.LocalReference{Name: name}}); {
		case word == "all" || word == "none":
			f.all = new(word == "all")
		case !known || name == "":
			return fmt.Errorf("%q names no workload; give all, none, deployment/NAME, statefulset/NAME or daemonset/NAME", word)
		case !slices.Contains(f.workloads, target):
			f.workloads = append(f.workloads, target)
		}
		f.given = append(f.given, word)
	}
	if len(f.given) > 1 && slices.Contains(f.given, "none") {
		return errors.New("none cannot go with anything else")
	}
	return nil
}
