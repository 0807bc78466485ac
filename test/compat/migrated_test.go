package compat

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	fb "github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

const serviceCatalogType = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[2]s.servicecatalog.k8s.io, annotations: {api-approved.kubernetes.io: "unapproved, for a test"}}
spec:
  group: servicecatalog.k8s.io
  scope: %[3]s
  names: {kind: %[1]s, plural: %[2]s}
  versions: [{name: v1beta1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
`

func migratedObjects(s *site) {
	const cluster = "cluster-of-service-catalog"
	s.Broker = s.StartBroker("old", fb.Options{})
	s.Broker.SeedInstance(fb.Instance{ID: "migrated-instance", ServiceID: s.Broker.Service.ID, PlanID: s.Broker.Service.Plans[0].ID})
	s.Broker.SeedBinding(fb.Binding{ID: "migrated-binding", InstanceID: "migrated-instance"})
	s.installServiceCatalogTypes()
	s.Create(s.Secret("login", "username", fb.Username, "password", fb.Password), s.ConfigMap("cluster-info", "id", cluster))
	oldBinding := s.createServiceCatalogObjects()
	secret := s.Secret("app-secret", "pass", harness.SecretPrefix+"migrated", "keystore", "\xff\x00\xfe")
	secret.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(oldBinding, oldBinding.GroupVersionKind())}
	s.Create(secret)
	s.Run("", s.binary(), "migrate", "--from-cluster", "--yes", "--backup", filepath.Join(s.T.TempDir(), "backup.yaml")).OK()
	db, app := s.Instance("db"), s.Binding("app", "db")
	s.WaitReady(s.Broker.Object, db, app)
	s.wantReceipts(1)

	s.upgrade()

	s.Edit(db, func() { db.Spec.Plan = fb.LargePlan })
	s.WaitReady(db)
	var context struct{ ClusterID string }
	s.Must(json.Unmarshal(s.WaitCalls(s.Broker, fb.Update, 1)[0].Request.Context, &context))
	s.wantEqual("the cluster that an update names", context.ClusterID, cluster)
	s.Edit(app, func() { app.Spec.DeletionPolicy = v1.DeletionPolicyDelete })
	s.Remove(app)
	s.WaitGone(&corev1.Secret{ObjectMeta: s.Meta(secret.Name)})
	s.destroy(db)
	s.wantChanges(fb.Update, fb.Unbind, fb.Deprovision)
	s.wantAtBroker()
	s.wantReceipts(0)
}

func (s *site) createManifest(manifest string) *unstructured.Unstructured {
	s.T.Helper()
	obj := &unstructured.Unstructured{}
	s.Must(yaml.Unmarshal([]byte(manifest), obj))
	s.Create(obj)
	return obj
}

func (s *site) installServiceCatalogTypes() {
	plurals := map[string]string{
		"ClusterServiceBroker": "clusterservicebrokers", "ClusterServiceClass": "clusterserviceclasses", "ClusterServicePlan": "clusterserviceplans",
		"ServiceBroker": "servicebrokers", "ServiceClass": "serviceclasses", "ServicePlan": "serviceplans",
		"ServiceInstance": "serviceinstances", "ServiceBinding": "servicebindings",
	}
	for kind, plural := range plurals {
		scope := "Namespaced"
		if strings.HasPrefix(kind, "Cluster") {
			scope = "Cluster"
		}
		s.createManifest(fmt.Sprintf(serviceCatalogType, kind, plural, scope))
	}
	for kind := range plurals {
		s.Eventually(kind+" to be served", func() bool {
			objects := &unstructured.UnstructuredList{}
			objects.SetAPIVersion("servicecatalog.k8s.io/v1beta1")
			objects.SetKind(kind + "List")
			return s.Client.List(s.T.Context(), objects) == nil
		})
	}
}

// createServiceCatalogObjects returns the binding, which comes last.
func (s *site) createServiceCatalogObjects() (last *unstructured.Unstructured) {
	fill := strings.NewReplacer("$NAMESPACE", s.Namespace, "$BROKER", s.Broker.Object.Name, "$URL", s.Broker.URL())
	for manifest := range strings.SplitSeq(string(readFile(s.T, "testdata/servicecatalog.yaml")), "\n---\n") {
		last = s.createManifest(fill.Replace(manifest))
	}
	return last
}
