// Package receipt defines the format of receipts. When an instance is deleted but its service is kept, Chandler
// writes a receipt: a ConfigMap in the global namespace that lets one namespace adopt the service later.
package receipt

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/chandler-catalog/chandler/api/v1"
)

// Label marks a receipt. Its value is the namespace that the id is granted to.
const Label = "chandler.dev/receipt"

// version is the format that this release writes.
const version = 1

// Reason says why a receipt was written.
type Reason string

// The reasons for a receipt.
const (
	// Retained: the instance was deleted under the policy Retain, or while protected.
	Retained Reason = "Retained"
	// Abandoned: a user gave up on deleting the service.
	Abandoned Reason = "Abandoned"
	// Vanished: the instance was deleted without waiting for its finalizer.
	Vanished Reason = "Vanished"
	// CreateFailed: the create failed, and the broker never confirmed the delete. The service may not exist, so this
	// receipt blocks no new instance and does not count towards quota.
	CreateFailed Reason = "CreateFailed"
	// Granted: an operator allowed a namespace to adopt a service that Chandler did not create.
	Granted Reason = "Granted"
	// Migrated: Service Catalog created it.
	Migrated Reason = "Migrated"
)

// A Receipt records one service.
type Receipt struct {
	ID     string
	Broker types.NamespacedName
	Class  v1.CatalogEntry
	Plan   v1.CatalogEntry
	// OtherPlan is set if the service was being updated to that plan, with an unknown outcome.
	OtherPlan v1.CatalogEntry
	// Instance is the namespace that may adopt the id, and the name of the last or present holder.
	Instance types.NamespacedName
	Reason   Reason
	// Adopted says that Instance holds the service now.
	Adopted bool
	// Unchecked means that the service is known only from an annotation, so adopting it is checked like a new order.
	Unchecked bool
	// FormerCluster is the cluster id under which Service Catalog created the service, if it did.
	FormerCluster string
}

// Name returns the name of the ConfigMap for an id. One name for each id keeps an id from being
// granted twice.
func Name(id string) string {
	sum := sha256.Sum256([]byte(id))
	return "receipt-" + hex.EncodeToString(sum[:12])
}

// fields maps the keys of the ConfigMap to the receipt's text fields.
func (r *Receipt) fields() map[string]*string {
	return map[string]*string{
		"id": &r.ID, "brokerNamespace": &r.Broker.Namespace, "broker": &r.Broker.Name,
		"classID": &r.Class.ID, "class": &r.Class.Name, "planID": &r.Plan.ID, "plan": &r.Plan.Name,
		"namespace": &r.Instance.Namespace, "instance": &r.Instance.Name, "reason": (*string)(&r.Reason),
	}
}

// ConfigMap returns the receipt as it is stored.
func (r Receipt) ConfigMap(globalNamespace string) *corev1.ConfigMap {
	data := map[string]string{"version": strconv.Itoa(version), "adopted": strconv.FormatBool(r.Adopted), "unchecked": strconv.FormatBool(r.Unchecked)}
	for key, value := range r.fields() {
		data[key] = *value
	}
	if r.FormerCluster != "" {
		data["formerCluster"] = r.FormerCluster
	}
	if r.OtherPlan.ID != "" {
		data["otherPlanID"], data["otherPlan"] = r.OtherPlan.ID, r.OtherPlan.Name
	}
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: globalNamespace, Name: Name(r.ID), Labels: map[string]string{Label: r.Instance.Namespace},
		},
		Data: data,
	}
}

// Overwrite writes the receipt into an existing ConfigMap, and keeps any other keys and labels.
func (r Receipt) Overwrite(stored *corev1.ConfigMap) {
	want := r.ConfigMap(stored.Namespace)
	if stored.Data == nil {
		stored.Data = map[string]string{}
	}
	delete(stored.Data, "otherPlanID")
	delete(stored.Data, "otherPlan")
	maps.Copy(stored.Data, want.Data)
	metav1.SetMetaDataLabel(&stored.ObjectMeta, Label, r.Instance.Namespace)
}

// FromData reads the data of a receipt's ConfigMap.
func FromData(data map[string]string) (Receipt, error) {
	return Parse(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: Name(data["id"])}, Data: data})
}

// Parse reads a stored receipt.
func Parse(cm *corev1.ConfigMap) (Receipt, error) {
	if v, err := strconv.Atoi(cm.Data["version"]); err != nil || v < 1 || v > version {
		return Receipt{}, fmt.Errorf("receipt %s has version %q, and this release reads up to version %d", cm.Name, cm.Data["version"], version)
	}
	r := Receipt{Adopted: cm.Data["adopted"] == "true", Unchecked: cm.Data["unchecked"] == "true", FormerCluster: cm.Data["formerCluster"]}
	r.OtherPlan = v1.CatalogEntry{ID: cm.Data["otherPlanID"], Name: cm.Data["otherPlan"]}
	for key, value := range r.fields() {
		*value = cm.Data[key]
	}
	if cm.Name != Name(r.ID) || r.Broker.Namespace == "" || r.Broker.Name == "" || r.Class.ID == "" || r.Plan.ID == "" || r.Instance.Namespace == "" {
		return Receipt{}, fmt.Errorf("receipt %s lacks its id, broker, class, plan or namespace", cm.Name)
	}
	return r, nil
}
