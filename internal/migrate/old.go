// Package migrate moves from Kubernetes Service Catalog: it converts manifests, and takes over a cluster's instances and
// bindings with no call that changes anything at a broker. In names, "old" means Service Catalog's.
package migrate

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/manifest"
)

const (
	oldGroup      = "servicecatalog.k8s.io"
	oldAPIVersion = manifest.ServiceCatalogAPIVersion
	oldFinalizer  = "kubernetes-incubator/service-catalog"
)

// old is an object of Service Catalog's. Its spec type lists every field, so that any other can be reported.
type old[Spec any] struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              Spec      `json:"spec"`
	Status            oldStatus `json:"status"`
}

type (
	oldBroker   = old[oldBrokerSpec]
	oldInstance = old[oldInstanceSpec]
	oldBinding  = old[oldBindingSpec]
	// oldEntry is a class or a plan.
	oldEntry = old[oldEntrySpec]
)

type oldRef struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

type oldSecretRef struct {
	SecretRef oldRef `json:"secretRef"`
}

type oldBrokerSpec struct {
	URL                   string `json:"url"`
	InsecureSkipTLSVerify bool   `json:"insecureSkipTLSVerify"`
	CABundle              string `json:"caBundle"`
	RelistBehavior        string `json:"relistBehavior"`
	RelistDuration        string `json:"relistDuration"`
	RelistRequests        int64  `json:"relistRequests"`
	CatalogRestrictions   struct {
		ServiceClass []string `json:"serviceClass"`
		ServicePlan  []string `json:"servicePlan"`
	} `json:"catalogRestrictions"`
	AuthInfo struct {
		Basic  *oldSecretRef `json:"basic"`
		Bearer *oldSecretRef `json:"bearer"`
	} `json:"authInfo"`
}

type oldEntrySpec struct {
	ExternalName               string          `json:"externalName"`
	ExternalID                 string          `json:"externalID"`
	ClusterServiceBrokerName   string          `json:"clusterServiceBrokerName"`
	ServiceBrokerName          string          `json:"serviceBrokerName"`
	DefaultProvisionParameters json.RawMessage `json:"defaultProvisionParameters"`
	// Only a plan has these.
	ClusterServiceClassRef oldRef          `json:"clusterServiceClassRef"`
	ServiceClassRef        oldRef          `json:"serviceClassRef"`
	CreateSchema           json.RawMessage `json:"instanceCreateParameterSchema"`
	UpdateSchema           json.RawMessage `json:"instanceUpdateParameterSchema"`
	BindSchema             json.RawMessage `json:"serviceBindingCreateParameterSchema"`
}

// oldRequest holds the fields that the specs of instances and bindings have in common.
type oldRequest struct {
	Parameters     *runtime.RawExtension `json:"parameters"`
	ParametersFrom []struct {
		SecretKeyRef *v1.KeyReference `json:"secretKeyRef"`
	} `json:"parametersFrom"`
	ExternalID string    `json:"externalID"`
	UserInfo   *struct{} `json:"userInfo"`
}

// inline returns the parameters in the spec itself, or nil.
func (r oldRequest) inline() json.RawMessage {
	if r.Parameters == nil {
		return nil
	}
	return r.Parameters.Raw
}

type oldInstanceSpec struct {
	oldRequest
	ClusterServiceClassExternalName string `json:"clusterServiceClassExternalName"`
	ClusterServicePlanExternalName  string `json:"clusterServicePlanExternalName"`
	ClusterServiceClassExternalID   string `json:"clusterServiceClassExternalID"`
	ClusterServicePlanExternalID    string `json:"clusterServicePlanExternalID"`
	ClusterServiceClassName         string `json:"clusterServiceClassName"`
	ClusterServicePlanName          string `json:"clusterServicePlanName"`
	ClusterServiceClassRef          oldRef `json:"clusterServiceClassRef"`
	ClusterServicePlanRef           oldRef `json:"clusterServicePlanRef"`
	ServiceClassExternalName        string `json:"serviceClassExternalName"`
	ServicePlanExternalName         string `json:"servicePlanExternalName"`
	ServiceClassExternalID          string `json:"serviceClassExternalID"`
	ServicePlanExternalID           string `json:"servicePlanExternalID"`
	ServiceClassName                string `json:"serviceClassName"`
	ServicePlanName                 string `json:"servicePlanName"`
	ServiceClassRef                 oldRef `json:"serviceClassRef"`
	ServicePlanRef                  oldRef `json:"servicePlanRef"`
	UpdateRequests                  int64  `json:"updateRequests"`
}

type oldBindingSpec struct {
	oldRequest
	InstanceRef      v1.LocalReference `json:"instanceRef"`
	SecretName       string            `json:"secretName"`
	SecretTransforms []oldTransform    `json:"secretTransforms"`
}

type oldTransform struct {
	RenameKey *struct {
		From string `json:"from"`
		To   string `json:"to"`
	} `json:"renameKey"`
	AddKey *struct {
		Key                string  `json:"key"`
		Value              string  `json:"value"`
		StringValue        *string `json:"stringValue"`
		JSONPathExpression *string `json:"jsonPathExpression"`
	} `json:"addKey"`
	AddKeysFrom *oldSecretRef `json:"addKeysFrom"`
	RemoveKey   *struct {
		Key string `json:"key"`
	} `json:"removeKey"`
}

type oldCondition struct {
	Type   string `json:"type"`
	Status string `json:"status"`
}

// oldStatus holds the fields of an instance's or a binding's status that a migration needs.
type oldStatus struct {
	Conditions                 []oldCondition `json:"conditions"`
	CurrentOperation           string         `json:"currentOperation"`
	AsyncOpInProgress          bool           `json:"asyncOpInProgress"`
	OrphanMitigationInProgress bool           `json:"orphanMitigationInProgress"`
	ProvisionStatus            string         `json:"provisionStatus"`
	DeprovisionStatus          string         `json:"deprovisionStatus"`
	UnbindStatus               string         `json:"unbindStatus"`
	ExternalProperties         *oldProperties `json:"externalProperties"`
}

// oldProperties is the last request that the broker carried out.
type oldProperties struct {
	ClusterServicePlanExternalName string `json:"clusterServicePlanExternalName"`
	ClusterServicePlanExternalID   string `json:"clusterServicePlanExternalID"`
	ServicePlanExternalName        string `json:"servicePlanExternalName"`
	ServicePlanExternalID          string `json:"servicePlanExternalID"`
	ParameterChecksum              string `json:"parameterChecksum"`
}

func (s oldStatus) ready() bool {
	return slices.Contains(s.Conditions, oldCondition{"Ready", "True"})
}

// blank reports that the old controller never saw the object, or that a restore dropped its status.
func (s oldStatus) blank() bool {
	return len(s.Conditions) == 0 && s.ProvisionStatus+s.DeprovisionStatus+s.UnbindStatus == ""
}

func (s oldStatus) planInEffect() v1.CatalogEntry {
	p := s.ExternalProperties
	if p == nil {
		return v1.CatalogEntry{}
	}
	return v1.CatalogEntry{
		ID:   cmp.Or(p.ClusterServicePlanExternalID, p.ServicePlanExternalID),
		Name: cmp.Or(p.ClusterServicePlanExternalName, p.ServicePlanExternalName),
	}
}

// A state is what the old controller knew of an instance or a binding at its broker.
type state int

const (
	// absent was never created, or has been deleted.
	absent state = iota
	// busy is being created, changed or deleted.
	busy
	// failed could not be created or deleted, so something may be left at the broker.
	failed
	exists
)

func (o *old[Spec]) state() state {
	s := o.Status
	cleanup := cmp.Or(s.DeprovisionStatus, s.UnbindStatus)
	created := s.ProvisionStatus == "Provisioned" || s.ExternalProperties != nil || s.ready()
	switch {
	case cleanup == "Failed":
		return failed
	case s.CurrentOperation != "" || s.AsyncOpInProgress || s.OrphanMitigationInProgress:
		return busy
	case cleanup == "Succeeded" || !created && cleanup != "Required":
		return absent
	case created:
		return exists
	}
	return failed
}

// entry returns the object that the old controller resolved a class or a plan to.
func (s oldInstanceSpec) entry(kind, namespace string) entryKey {
	clusterWide, local := s.ClusterServiceClassRef, s.ServiceClassRef
	if kind == planKind {
		clusterWide, local = s.ClusterServicePlanRef, s.ServicePlanRef
	}
	if clusterWide.Name != "" {
		return entryKey{kind, "", clusterWide.Name}
	}
	return entryKey{kind, namespace, local.Name}
}

// entryKey names a class or a plan. A cluster-wide one has no namespace.
type entryKey struct{ kind, namespace, name string }

const (
	classKind = "ServiceClass"
	planKind  = "ServicePlan"
)

// entries holds the old classes and plans that were found in the input or the cluster.
type entries map[entryKey]oldEntrySpec

func (e entries) add(entry oldEntry) entryKey {
	kind, clusterWide := strings.CutPrefix(entry.Kind, "Cluster")
	if clusterWide {
		entry.Namespace = ""
	}
	key := entryKey{kind, entry.Namespace, entry.Name}
	e[key] = entry.Spec
	return key
}

var (
	escapedRune = regexp.MustCompile(`z[0-9a-f]{2,6}z`)
	hashedName  = regexp.MustCompile(`^.{29,30}-[0-9a-f]{32}$`)
)

// id returns the broker's id for an object's name. Service Catalog made the name from the id, by writing each invalid
// character in hex between two z's. It hashed a long id, and for such a name id needs the entry, or else reports false.
func (e entries) id(key entryKey) (string, bool) {
	if entry, ok := e[key]; ok && entry.ExternalID != "" {
		return entry.ExternalID, true
	}
	return escapedRune.ReplaceAllStringFunc(key.name, func(escape string) string {
		code, _ := strconv.ParseInt(strings.Trim(escape, "z"), 16, 32) // The pattern admits only hex.
		return string(rune(code))
	}), !hashedName.MatchString(key.name)
}
