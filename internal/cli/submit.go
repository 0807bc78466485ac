package cli

import (
	"context"
	"fmt"
	"maps"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/actions"
)

// submitFlags holds the flags of a command that writes one object.
type submitFlags struct {
	wait   waitFlags
	format outputFormat
}

func (o *submitFlags) addFlags(cmd *cobra.Command) {
	o.wait.addFlags(cmd)
	o.format = outputFlag(cmd, "json", "yaml", "name")
	dryRunFlag(cmd)
}

// manifestOf copies the parts of an object that a user would write. A resource version or a record in a file would become stale.
func manifestOf(obj client.Object) client.Object {
	obj = obj.DeepCopyObject().(client.Object)
	instance, ok := obj.(*v1.ServiceInstance)
	if !ok {
		return obj
	}
	maps.DeleteFunc(instance.Annotations, func(key, _ string) bool {
		return strings.HasPrefix(key, v1.GroupVersion.Group+"/") || key == corev1.LastAppliedConfigAnnotation
	})
	return &v1.ServiceInstance{
		ObjectMeta: metav1.ObjectMeta{Namespace: instance.Namespace, Name: instance.Name, Labels: instance.Labels, Annotations: instance.Annotations},
		Spec:       instance.Spec,
	}
}

// submit writes a draft, reports it, and waits if --wait is set. With -o, it prints only the object.
func (o *submitFlags) submit(ctx context.Context, s *session, d *actions.Draft, format string, args ...any) error {
	// A dry run shows what to apply, without what the server would add.
	shown := []client.Object{manifestOf(d.Object)}
	if d.Secret != nil {
		shown = []client.Object{d.Secret, shown[0]}
	}
	if flagText(s.cmd, "dry-run") != "client" && !d.Unchanged() {
		if err := s.client.Submit(ctx, d); err != nil {
			return err
		}
	}
	s.warn(d.Caveats...)
	if o.format.forPeople() {
		if s.reportChange("%s %s", d.Ref, fmt.Sprintf(format, args...)); d.Secret != nil {
			s.reportChange("its secret parameters are in Secret %s", d.Secret.Name)
		}
		return o.wait.untilReady(ctx, s, d.Ref)
	}
	if err := o.wait.untilReady(ctx, s, d.Ref); err != nil {
		return err
	}
	if s.dryRun() && d.Secret != nil && o.format.structured() {
		s.warn("the output holds Secret " + d.Secret.Name + " with the secret parameters; keep it out of version control")
	}
	if !s.dryRun() {
		obj, err := s.client.Get(ctx, d.Ref)
		if err != nil {
			return err
		}
		shown = []client.Object{obj}
	}
	return printObjects(s.cmd.OutOrStdout(), o.format, shown, true)
}
