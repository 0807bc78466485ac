package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Offer is one rule on who may order what. It matches when all of its filters do. Tightening a
// rule stops new orders and plan changes, and never deletes anything.
// +kubebuilder:validation:XValidation:rule="!(has(self.exclude) && self.exclude && (has(self.defaultPlan) || has(self.defaultParameters) || has(self.maxInstances)))",message="a rule that excludes has no defaults and no quota"
type Offer struct {
	// Classes filters by the broker's names or ids. A * matches any text.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=256
	// +kubebuilder:validation:items:MaxLength=1024
	// +listType=atomic
	// +optional
	Classes []string `json:"classes,omitempty"`
	// Plans filters by the broker's names or ids. A * matches any text.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=256
	// +kubebuilder:validation:items:MaxLength=1024
	// +listType=atomic
	// +optional
	Plans []string `json:"plans,omitempty"`
	// Free filters for the free plans, or for the paid ones.
	// +optional
	Free *bool `json:"free,omitempty"`
	// DefaultPlan is the name or id of the plan, among this rule's, that an instance gets when it names none.
	// +kubebuilder:validation:MaxLength=1024
	// +optional
	DefaultPlan string `json:"defaultPlan,omitempty"`
	OfferTerms  `json:",inline"`
}

// OfferTerms says to whom a rule applies, and on what terms. Tenants can read it on each plan.
type OfferTerms struct {
	// NamespaceSelector filters by the labels of the namespace that orders. One that is not valid
	// offers nothing to anyone.
	// +optional
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`
	// Exclude withholds what the rule matches.
	// +optional
	Exclude bool `json:"exclude,omitempty"`
	// DefaultParameters fill in what a new instance leaves out, up to 16 KiB. An instance keeps
	// the defaults that it was created with. Tenants can read them, so they must hold no secret.
	// +structType=atomic
	// +optional
	DefaultParameters *runtime.RawExtension `json:"defaultParameters,omitempty"`
	// MaxInstances limits each namespace's instances and receipts, over the plans that this rule decides.
	// +kubebuilder:validation:Minimum=0
	// +optional
	MaxInstances *int32 `json:"maxInstances,omitempty"`
}

// PlanOffer is a broker's rule, as it applies to one plan.
type PlanOffer struct {
	// Rule is the rule's index in the broker's spec.offers. Plans that one rule decides share its quota.
	Rule int32 `json:"rule"`
	// Default says that this is the rule's default plan.
	// +optional
	Default    bool `json:"default,omitempty"`
	OfferTerms `json:",inline"`
}
