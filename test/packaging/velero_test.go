package packaging

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/chandler-catalog/chandler/test/harness"
)

// A veleroBackup backs up and restores by the rules of Velero's pkg/restore, as far as they matter to Chandler:
//
//   - CRDs come first, then namespaces, Secrets and ConfigMaps, and then the other resources by name.
//   - A restore that names namespaces leaves out the CRDs, and an object of an unknown kind is not restored.
//   - An object that exists is left as it is.
//   - An object loses its status, uid and owners, and keeps its finalizers.
type veleroBackup struct{ objects []unstructured.Unstructured }

func (b *veleroBackup) run(e *harness.Env, args []string) {
	flags := pflag.NewFlagSet("velero", pflag.ContinueOnError)
	namespaces, excluded := flags.StringSlice("include-namespaces", nil, ""), flags.StringSlice("exclude-resources", nil, "")
	flags.String("from-backup", "", "")
	flags.Bool("wait", false, "")
	e.Must(flags.Parse(args))
	switch command := flags.Arg(0) + " " + flags.Arg(1); command {
	case "backup create":
		b.backUp(e, *namespaces, *excluded)
	case "restore create":
		b.restore(e, *namespaces)
	default:
		e.T.Fatalf("the manual has the command velero %s", command)
	}
}

func (b *veleroBackup) backUp(e *harness.Env, namespaces, excluded []string) {
	add := func(args ...string) {
		var list struct{ Items []unstructured.Unstructured }
		e.Must(json.Unmarshal([]byte(e.Kubectl(append([]string{"get", "-o", "json"}, args...)...).OK()), &list))
		b.objects = append(b.objects, list.Items...)
	}
	add("customresourcedefinitions")
	for _, namespace := range namespaces {
		add("namespaces", "--field-selector", "metadata.name="+namespace)
	}
	own := strings.Fields(e.Kubectl("api-resources", "--api-group", "chandler.dev", "-o", "name").OK())
	slices.Sort(own)
	for _, resource := range slices.Concat([]string{"secrets", "configmaps"}, own) {
		for _, namespace := range namespaces {
			if !slices.Contains(excluded, resource) {
				add(resource, "-n", namespace)
			}
		}
	}
}

func (b *veleroBackup) restore(e *harness.Env, namespaces []string) {
	for _, saved := range b.objects {
		in := saved.GetNamespace()
		if saved.GetKind() == "Namespace" {
			in = saved.GetName()
		}
		if len(namespaces) > 0 && !slices.Contains(namespaces, in) {
			continue
		}
		obj := saved.DeepCopy()
		for _, field := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "ownerReferences"} {
			unstructured.RemoveNestedField(obj.Object, "metadata", field)
		}
		delete(obj.Object, "status")
		if err := e.Client.Create(e.T.Context(), obj); meta.IsNoMatchError(err) {
			e.T.Logf("%s %s is not restored: %v", saved.GetKind(), saved.GetName(), err)
		} else if !apierrors.IsAlreadyExists(err) {
			e.Must(err)
		}
	}
}
