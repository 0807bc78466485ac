package install

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/chandler-catalog/chandler/charts"
)

var plurals = []string{"servicebindings", "servicebrokers", "serviceclasses", "serviceinstances", "serviceplans"}

func everything(ctx context.Context, cfg *rest.Config) error {
	return errors.Join(Types(ctx, cfg), Policies(ctx, cfg), MutatingPolicies(ctx, cfg), Namespace(ctx, cfg, "chandler-catalog"))
}

func createInstance(t *testing.T, namespace, name, spec string) {
	t.Helper()
	must(t, Namespace(t.Context(), plane.Config, namespace))
	run(t, fmt.Sprintf(`echo '{"apiVersion":"chandler.dev/v1","kind":"ServiceInstance","metadata":{"name":%q},"spec":%s}' |
		kubectl create --validate=false -n %s -f -`, name, spec, namespace))
}

func TestEveryManifestHasARevision(t *testing.T) {
	for _, files := range []fs.FS{charts.CRDs, charts.Policies, charts.MutatingPolicies} {
		manifests, err := load(files)
		must(t, err)
		if len(manifests) == 0 {
			t.Error("an embedded folder is empty")
		}
		for _, m := range manifests {
			if number, err := revision(m); number < 1 {
				t.Errorf("%s %s: revision = %d, %v; want 1 or more", m.GetKind(), m.GetName(), number, err)
			}
		}
	}
}

func TestInstallersRacingOnAnEmptyClusterAllFindTheTypesUsable(t *testing.T) {
	run(t, "kubectl delete crd --all")
	client := dynamic.NewForConfigOrDie(plane.Config)
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			if err := Types(t.Context(), plane.Config); err != nil {
				t.Error(err)
			}
			for _, plural := range plurals {
				resource := schema.GroupVersionResource{Group: "chandler.dev", Version: "v1", Resource: plural}
				if _, err := client.Resource(resource).List(t.Context(), metav1.ListOptions{}); err != nil {
					t.Errorf("list %s: %v", plural, err)
				}
			}
		})
		wg.Go(func() {
			if err := errors.Join(Policies(t.Context(), plane.Config), Namespace(t.Context(), plane.Config, "raced")); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	run(t, "kubectl get namespace raced")
}

func TestAnUpToDateClusterIsOnlyRead(t *testing.T) {
	must(t, everything(t.Context(), plane.Config))
	if writes := writesOf(t, everything); writes != 0 {
		t.Errorf("%d writes, want none", writes)
	}
}

func TestTheRevisionDecidesWhetherAnObjectIsReplaced(t *testing.T) {
	must(t, everything(t.Context(), plane.Config))
	for _, target := range []struct{ object, edit, field, edited string }{
		{"crd/serviceplans.chandler.dev", `{"names":{"shortNames":["edited"]}}`, "names.shortNames[0]", "edited"},
		{"validatingadmissionpolicy/deletion-protection.chandler.dev", `{"failurePolicy":"Ignore"}`, "failurePolicy", "Ignore"},
	} {
		read := "kubectl get " + target.object + " -o jsonpath='{.spec." + target.field + `} {.metadata.annotations.chandler\.dev/schema-revision}'`
		original := run(t, read)
		edit := func(revision string) string {
			return fmt.Sprintf(`kubectl patch %s --type merge -p '{"metadata":{"annotations":{"other":"kept",%q:%s}},"spec":%s}'`,
				target.object, revisionAnnotation, revision, target.edit)
		}
		newer := target.edited + " 1000"
		for _, test := range []struct{ name, revision, want string }{
			{"newer is kept", `"1000"`, newer},
			{"older is upgraded", `"0"`, original},
			{"unmarked is upgraded", `null`, original},
			{"equal but different is repaired", `"` + strings.Fields(original)[1] + `"`, original},
		} {
			t.Run(target.object+"/"+test.name, func(t *testing.T) {
				run(t, edit(test.revision))
				must(t, everything(t.Context(), plane.Config))
				if got := run(t, read); got != test.want {
					t.Errorf("field and revision = %q, want %q", got, test.want)
				}
			})
		}
		t.Run(target.object+"/newer arriving between the read and the write is kept", func(t *testing.T) {
			run(t, edit(`"0"`))
			must(t, everything(t.Context(), beforeWrites(sync.OnceFunc(func() {
				if _, err := try(edit(`"1000"`)); err != nil {
					t.Error(err)
				}
			}))))
			if got := run(t, read); got != newer {
				t.Errorf("field and revision = %q, want %q", got, newer)
			}
		})
		t.Run(target.object+"/unreadable is refused with a command that helps", func(t *testing.T) {
			run(t, edit(`"two"`))
			err := everything(t.Context(), plane.Config)
			if err == nil {
				t.Fatal("no error")
			}
			wantError(t, err, `"two", not a whole number`)
			_, command, _ := strings.Cut(err.Error(), "run: ")
			run(t, command)
			must(t, everything(t.Context(), plane.Config))
			if got := run(t, read); got != original {
				t.Errorf("field and revision = %q, want %q", got, original)
			}
		})
		if got := run(t, "kubectl get "+target.object+" -o jsonpath={.metadata.annotations.other}"); got != "kept" {
			t.Errorf("%s: another tool's annotation = %q, want it kept", target.object, got)
		}
	}
}

func TestMissingPermissionIsReportedForEveryObject(t *testing.T) {
	cfg := rest.CopyConfig(plane.Config)
	cfg.Impersonate.UserName = "nobody"
	err := everything(t.Context(), cfg)
	wantError(t, err, "grant get, create and update on customresourcedefinitions.apiextensions.k8s.io", "--install-types=false",
		"install ValidatingAdmissionPolicy ", "install ValidatingAdmissionPolicyBinding ", "install Namespace chandler-catalog")
	for _, plural := range plurals {
		wantError(t, err, "install CustomResourceDefinition "+plural+".chandler.dev")
	}
}

func TestATerminatingTypeIsReportedWhileTheOthersInstall(t *testing.T) {
	must(t, Types(t.Context(), plane.Config))
	createInstance(t, "holding", "held", `{"class":"postgresql"}`)
	run(t, `kubectl patch serviceinstance held -n holding --type merge -p '{"metadata":{"finalizers":["example.com/hold"]}}'`)
	run(t, "kubectl delete crd serviceinstances.chandler.dev --wait=false && kubectl delete crd serviceplans.chandler.dev")

	err := Types(t.Context(), plane.Config)
	if !errors.Is(err, ErrTerminating) {
		t.Errorf("error = %v, want ErrTerminating", err)
	}
	wantError(t, err, "kubectl get serviceinstances.chandler.dev --all-namespaces")
	run(t, "kubectl get crd serviceplans.chandler.dev")

	run(t, `kubectl patch serviceinstance held -n holding --type merge -p '{"metadata":{"finalizers":null}}'`)
	run(t, "kubectl delete crd serviceinstances.chandler.dev --ignore-not-found")
	must(t, Types(t.Context(), plane.Config))
}

func TestANameTakenByAnotherTypeIsReported(t *testing.T) {
	run(t, "kubectl delete crd serviceplans.chandler.dev --ignore-not-found")
	run(t, `echo '{"apiVersion":"apiextensions.k8s.io/v1","kind":"CustomResourceDefinition","metadata":{"name":"rivals.chandler.dev"},
		"spec":{"group":"chandler.dev","scope":"Namespaced","names":{"plural":"rivals","kind":"Rival","shortNames":["serviceplans"]},
		"versions":[{"name":"v1","served":true,"storage":true,"schema":{"openAPIV3Schema":{"type":"object"}}}]}}' | kubectl create --validate=false -f -`)
	eventually(t, "the rival is served", func() bool { _, err := try("kubectl get --raw /apis/chandler.dev/v1/rivals"); return err == nil })
	wantError(t, Types(t.Context(), plane.Config), `"serviceplans" is already in use by another CRD`)
	run(t, "kubectl delete crd rivals.chandler.dev")
	must(t, Types(t.Context(), plane.Config))
}

func TestUnusableNamespacesAreRefused(t *testing.T) {
	for _, name := range []string{"", "Catalog", "a/b", "catalog\n"} {
		wantError(t, Namespace(t.Context(), plane.Config, name), "cannot be the name of a namespace")
	}
	must(t, Namespace(t.Context(), plane.Config, "leaving"))
	run(t, `kubectl patch namespace leaving -p '{"metadata":{"finalizers":["example.com/hold"]}}' && kubectl delete namespace leaving --wait=false`)
	if err := Namespace(t.Context(), plane.Config, "leaving"); !errors.Is(err, ErrTerminating) {
		t.Errorf("error = %v, want ErrTerminating", err)
	}
}

func TestDeletionProtection(t *testing.T) {
	must(t, everything(t.Context(), plane.Config))
	const protected = `{"class":"postgresql","deletionProtection":true}`
	createInstance(t, "shop", "orders", protected)
	eventually(t, "the policy is enforced", func() bool {
		_, err := try("kubectl delete serviceinstance orders -n shop --dry-run=server")
		return err != nil
	})

	t.Run("spares an unprotected instance", func(t *testing.T) {
		createInstance(t, "shop", "scratch", `{"class":"postgresql"}`)
		run(t, "kubectl delete serviceinstance scratch -n shop")
	})
	t.Run("refuses to delete a whole collection", func(t *testing.T) {
		_, err := try("kubectl delete --raw /apis/chandler.dev/v1/namespaces/shop/serviceinstances")
		wantError(t, err, "serviceinstances.chandler.dev orders --namespace shop")
	})
	t.Run("refuses a delete and gives the command that lifts it", func(t *testing.T) {
		_, err := try("kubectl delete serviceinstance orders -n shop")
		if err == nil {
			t.Fatal("a protected instance was deleted")
		}
		wantError(t, err, "Forbidden", "spec.deletionProtection")
		_, command, _ := strings.Cut(err.Error(), "run: ")
		run(t, command)
		run(t, "kubectl delete serviceinstance orders -n shop")
	})
	t.Run("lets the namespace be deleted", func(t *testing.T) {
		createInstance(t, "shop", "orders", protected)
		run(t, "kubectl delete namespace shop --timeout=2m")
		if left := run(t, "kubectl get serviceinstances -n shop -o name"); left != "" {
			t.Errorf("left behind: %s", left)
		}
	})
}
