// Package migrate_test moves a cluster from Service Catalog. A migration covers the whole cluster,
// so these tests run one at a time.
package migrate_test

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m, "--private-broker-networks=127.0.0.0/8") }

const (
	oldGroup      = "servicecatalog.k8s.io"
	oldFinalizer  = "kubernetes-incubator/service-catalog"
	formerCluster = "former-cluster-id"
	ready         = "conditions: [{type: Ready, status: 'True'}]"
)

var (
	oldPlurals = map[string]string{
		"ClusterServiceBroker": "clusterservicebrokers", "ClusterServiceClass": "clusterserviceclasses", "ClusterServicePlan": "clusterserviceplans",
		"ServiceBroker": "servicebrokers", "ServiceClass": "serviceclasses", "ServicePlan": "serviceplans",
		"ServiceInstance": "serviceinstances", "ServiceBinding": "servicebindings",
	}
	installOldTypes sync.Once
)

// site is a cluster as Service Catalog leaves it once its controller is stopped.
type site struct {
	*harness.Env
	backup string
	// old holds the old kinds, and others what else must not outlast the test.
	old, others []*unstructured.Unstructured
	// secrets holds each binding's Secret as it was made.
	secrets []*corev1.Secret
}

func newSite(t *testing.T) *site {
	s := &site{Env: harness.Shared(t).Unregistered(t), backup: filepath.Join(t.TempDir(), "backup.yaml")}
	installOldTypes.Do(s.installTypes)
	t.Cleanup(s.clear)
	login := s.Secret("login", "username", faultybroker.Username, "password", faultybroker.Password)
	s.Create(login, s.ConfigMap("cluster-info", "id", formerCluster))
	s.others = append(s.others, s.parse("{apiVersion: v1, kind: ConfigMap, metadata: {name: cluster-info, namespace: $NS}}"))
	s.add("ClusterServiceBroker", s.Namespace, "spec: {url: '%s', authInfo: {basic: {secretRef: {namespace: $NS, name: login}}}}\nstatus: {%s}", s.Broker.URL(), ready)
	s.add("ClusterServiceClass", "$NS-id", "spec: {externalID: $NS-id, externalName: $NS, clusterServiceBrokerName: $NS}")
	for _, plan := range []string{"small", "large"} {
		s.add("ClusterServicePlan", "$NS-"+plan+"-id", "spec: {externalID: $NS-%s-id, externalName: %[1]s, clusterServiceBrokerName: $NS}", plan)
	}
	return s
}

func (s *site) installTypes() {
	for kind, plural := range oldPlurals {
		scope := "Namespaced"
		if strings.HasPrefix(kind, "Cluster") {
			scope = "Cluster"
		}
		s.Create(s.parse(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[1]s.%[2]s, annotations: {api-approved.kubernetes.io: "unapproved, for a test"}}
spec:
  group: %[2]s
  scope: %[3]s
  names: {kind: %[4]s, plural: %[1]s}
  versions: [{name: v1beta1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
`, plural, oldGroup, scope, kind))
	}
	for kind := range oldPlurals {
		s.Eventually(kind+" to be served", func() bool {
			list := &unstructured.UnstructuredList{Object: map[string]any{"apiVersion": oldGroup + "/v1beta1", "kind": kind + "List"}}
			return s.Client.List(s.T.Context(), list) == nil
		})
	}
}

// clear leaves nothing for the next test's migration to find.
func (s *site) clear() {
	ctx, cancel := context.WithTimeout(context.Background(), harness.Timeout)
	defer cancel()
	for _, obj := range s.others {
		s.Must(client.IgnoreNotFound(s.Client.Delete(ctx, obj, client.GracePeriodSeconds(0))))
	}
	for _, obj := range s.old {
		s.Must(client.IgnoreNotFound(s.Client.Patch(ctx, obj, client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`)))))
		s.Must(client.IgnoreNotFound(s.Client.Delete(ctx, obj)))
	}
}

func (s *site) parse(format string, args ...any) *unstructured.Unstructured {
	s.T.Helper()
	obj := &unstructured.Unstructured{}
	s.Must(yaml.Unmarshal([]byte(strings.ReplaceAll(fmt.Sprintf(format, args...), "$NS", s.Namespace)), obj))
	return obj
}

// add creates an old object.
func (s *site) add(kind, name, format string, args ...any) *unstructured.Unstructured {
	s.T.Helper()
	obj := s.parse("apiVersion: %s/v1beta1\nkind: %s\nmetadata: {name: %s}\n%s", oldGroup, kind, name, fmt.Sprintf(format, args...))
	if !strings.HasPrefix(kind, "Cluster") {
		obj.SetNamespace(s.Namespace)
	}
	if !strings.HasSuffix(kind, "Class") && !strings.HasSuffix(kind, "Plan") {
		obj.SetFinalizers([]string{oldFinalizer})
	}
	s.Create(obj)
	s.old = append(s.old, obj)
	return obj
}

// other creates an object of any other kind.
func (s *site) other(format string, args ...any) *unstructured.Unstructured {
	s.T.Helper()
	obj := s.parse(format, args...)
	s.Create(obj)
	s.others = append(s.others, obj)
	return obj
}

func (s *site) instanceID(name string) string { return s.Namespace + "-instance-" + name }
func (s *site) bindingID(name string) string  { return s.Namespace + "-binding-" + name }

// instance adds a service on the small plan. Lines of spec and status, each indented, add to the usual ones.
func (s *site) instance(name, spec, status string) *unstructured.Unstructured {
	s.T.Helper()
	s.Broker.SeedInstance(faultybroker.Instance{ID: s.instanceID(name), ServiceID: s.Namespace + "-id", PlanID: s.Namespace + "-small-id"})
	return s.add("ServiceInstance", name, `
spec:
  externalID: %s
  clusterServiceClassExternalName: $NS
  clusterServiceClassRef: {name: $NS-id}
  clusterServicePlanRef: {name: $NS-small-id}
  %s
status:
  %s
  provisionStatus: Provisioned
  deprovisionStatus: Required
  externalProperties: {clusterServicePlanExternalID: $NS-small-id, clusterServicePlanExternalName: small}
  %s`, s.instanceID(name), spec, ready, status)
}

// binding adds a binding and its Secret, NAME-secret, whose keys and values come in turn.
func (s *site) binding(name, instance, spec string, pairs ...string) *unstructured.Unstructured {
	s.T.Helper()
	s.Broker.SeedBinding(faultybroker.Binding{ID: s.bindingID(name), InstanceID: s.instanceID(instance)})
	old := s.add("ServiceBinding", name, "spec:\n  externalID: %s\n  instanceRef: {name: %s}\n  secretName: %s-secret\n  %s\nstatus: {%s, unbindStatus: Required}",
		s.bindingID(name), instance, name, spec, ready)
	if pairs != nil {
		secret := s.Secret(name+"-secret", pairs...)
		secret.OwnerReferences = ownedBy(old)
		s.Create(secret)
		s.secrets = append(s.secrets, secret)
	}
	return old
}

func (s *site) pair(name string) {
	s.T.Helper()
	s.instance(name, "", "")
	s.binding(name, name, "", "password", harness.SecretPrefix+name, "keystore", "\xff\x00\xfe")
}

func ownedBy(owner *unstructured.Unstructured) []metav1.OwnerReference {
	return []metav1.OwnerReference{*metav1.NewControllerRef(owner, owner.GroupVersionKind())}
}

// deadWebhook is Service Catalog's, with no server behind it.
func (s *site) deadWebhook() *unstructured.Unstructured {
	s.T.Helper()
	hook := s.other(`
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: $NS}
webhooks:
- name: mutating.serviceinstances.%[1]s
  sideEffects: None
  admissionReviewVersions: [v1]
  clientConfig: {service: {namespace: $NS, name: absent}}
  failurePolicy: Fail
  rules: [{operations: [UPDATE], apiGroups: [%[1]s], apiVersions: [v1beta1], resources: ["*"]}]`, oldGroup)
	s.Eventually("the webhook to refuse", func() bool { return s.Client.Update(s.T.Context(), s.old[0].DeepCopy(), client.DryRunAll) != nil })
	return hook
}

func (s *site) args(flags ...string) []string {
	return append([]string{"migrate", "--from-cluster", "--yes", "--backup", s.backup}, flags...)
}

func (s *site) migrate(flags ...string) harness.Result {
	s.T.Helper()
	return s.Chandler(s.args(flags...)...)
}

func (s *site) newInstance(name string) *v1.ServiceInstance {
	return &v1.ServiceInstance{ObjectMeta: s.Meta(name)}
}
func (s *site) newBinding(name string) *v1.ServiceBinding {
	return &v1.ServiceBinding{ObjectMeta: s.Meta(name)}
}

// wantUntouched checks that no broker was asked for a change, and that each Secret is the one that it was.
func (s *site) wantUntouched() {
	s.T.Helper()
	if calls := s.Broker.Calls(faultybroker.Provision, faultybroker.Update, faultybroker.Deprovision, faultybroker.Bind, faultybroker.Unbind); calls != nil {
		s.T.Fatalf("the broker was asked for changes: %v", calls)
	}
	var list corev1.SecretList
	s.Must(s.Client.List(s.T.Context(), &list, client.InNamespace(s.Namespace)))
	now := map[types.UID]corev1.Secret{}
	for _, secret := range list.Items {
		now[secret.UID] = secret
	}
	for _, was := range s.secrets {
		if is := now[was.UID]; is.Type != was.Type || !cmp.Equal(is.Data, was.Data) {
			s.T.Fatalf("Secret %s has changed, and is of type %q:\n%s", was.Name, is.Type, cmp.Diff(was.Data, is.Data))
		}
	}
}

func clusterIn(call faultybroker.Call) string {
	var context struct{ ClusterID string }
	_ = json.Unmarshal(call.Request.Context, &context) // The caller sees an empty id.
	return context.ClusterID
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in:\n%s", part, text)
		}
	}
}
