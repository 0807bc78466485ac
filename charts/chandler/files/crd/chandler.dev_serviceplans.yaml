---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    chandler.dev/schema-revision: "2"
    controller-gen.kubebuilder.io/version: v0.23.0
  name: serviceplans.chandler.dev
spec:
  group: chandler.dev
  names:
    categories:
    - chandler
    kind: ServicePlan
    listKind: ServicePlanList
    plural: serviceplans
    shortNames:
    - splan
    singular: serviceplan
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.class.name
      name: Class
      type: string
    - jsonPath: .spec.name
      name: Plan
      type: string
    - jsonPath: .spec.broker
      name: Broker
      priority: 1
      type: string
    - jsonPath: .spec.free
      name: Free
      type: boolean
    - jsonPath: .status.removed
      name: Removed
      type: boolean
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.description
      name: Description
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: ServicePlan is one size or tier of a class. The controller writes
          it; edits are undone.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: Spec mirrors the catalog.
            properties:
              bindable:
                description: Bindable says that instances can give credentials.
                type: boolean
              bindingRotatable:
                description: BindingRotatable says that the broker can derive a new
                  binding from an old one.
                type: boolean
              broker:
                description: Broker is the name of the ServiceBroker, in the same
                  namespace.
                type: string
              class:
                description: Class is the offering that the plan belongs to.
                properties:
                  id:
                    description: ID is the broker's id for it, which never changes.
                    type: string
                  name:
                    description: Name is the broker's name for it.
                    type: string
                required:
                - id
                type: object
              description:
                description: Description is the broker's account of the plan.
                type: string
              free:
                description: Free says that instances cost nothing.
                type: boolean
              id:
                description: ID is the broker's id for it, which never changes.
                type: string
              maintenance:
                description: Maintenance is the version of the software that new instances
                  get.
                properties:
                  description:
                    description: Description says what moving to the version does.
                    type: string
                  version:
                    description: Version is compared as text.
                    type: string
                required:
                - version
                type: object
              maximumPollingSeconds:
                description: MaximumPollingSeconds is how long an operation may take.
                  Chandler's own limit is 7 days.
                format: int64
                type: integer
              metadata:
                description: Metadata is what the broker gives for display, such as
                  bullets and costs.
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-preserve-unknown-fields: true
              name:
                description: Name is the broker's name for it.
                type: string
              schemas:
                description: Schemas describe the parameters that the plan takes.
                properties:
                  bind:
                    description: Bind describes the parameters of a binding.
                    type: string
                  create:
                    description: Create describes the parameters of a new instance.
                    type: string
                  update:
                    description: Update describes the parameters that can be changed.
                    type: string
                type: object
              updateable:
                description: Updateable says that an instance of this plan can move
                  to another plan of the class.
                type: boolean
            required:
            - bindable
            - broker
            - class
            - free
            - id
            type: object
          status:
            description: Status says whether the plan is on offer.
            properties:
              offers:
                description: Offers holds the broker's rules that apply to this plan.
                  The first that matches a namespace decides.
                items:
                  description: PlanOffer is a broker's rule, as it applies to one
                    plan.
                  properties:
                    default:
                      description: Default says that this is the rule's default plan.
                      type: boolean
                    defaultParameters:
                      description: |-
                        DefaultParameters fill in what a new instance leaves out, up to 16 KiB. An instance keeps
                        the defaults that it was created with. Tenants can read them, so they must hold no secret.
                      type: object
                      x-kubernetes-map-type: atomic
                      x-kubernetes-preserve-unknown-fields: true
                    exclude:
                      description: Exclude withholds what the rule matches.
                      type: boolean
                    maxInstances:
                      description: MaxInstances limits each namespace's instances
                        and receipts, over the plans that this rule decides.
                      format: int32
                      minimum: 0
                      type: integer
                    namespaceSelector:
                      description: |-
                        NamespaceSelector filters by the labels of the namespace that orders. One that is not valid
                        offers nothing to anyone.
                      properties:
                        matchExpressions:
                          description: matchExpressions is a list of label selector
                            requirements. The requirements are ANDed.
                          items:
                            description: |-
                              A label selector requirement is a selector that contains values, a key, and an operator that
                              relates the key and values.
                            properties:
                              key:
                                description: key is the label key that the selector
                                  applies to.
                                type: string
                              operator:
                                description: |-
                                  operator represents a key's relationship to a set of values.
                                  Valid operators are In, NotIn, Exists and DoesNotExist.
                                type: string
                              values:
                                description: |-
                                  values is an array of string values. If the operator is In or NotIn,
                                  the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                  the values array must be empty. This array is replaced during a strategic
                                  merge patch.
                                items:
                                  type: string
                                type: array
                                x-kubernetes-list-type: atomic
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                          x-kubernetes-list-type: atomic
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: |-
                            matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                            map is equivalent to an element of matchExpressions, whose key field is "key", the
                            operator is "In", and the values array contains only "value". The requirements are ANDed.
                          type: object
                      type: object
                      x-kubernetes-map-type: atomic
                    rule:
                      description: Rule is the rule's index in the broker's spec.offers.
                        Plans that one rule decides share its quota.
                      format: int32
                      type: integer
                  required:
                  - rule
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              removed:
                description: Removed says that the plan has left the catalog, and
                  is kept for the instances that use it.
                type: boolean
              restricted:
                description: |-
                  Restricted says that the broker has rules, so that only a namespace which one of Offers
                  admits may order the plan.
                type: boolean
              schemaValidation:
                description: |-
                  SchemaValidation is Warn if the broker's spec.schemaValidation is. When it is absent, the
                  plan's schemas are enforced.
                enum:
                - Enforce
                - Warn
                type: string
            type: object
        required:
        - spec
        type: object
    selectableFields:
    - jsonPath: .spec.broker
    - jsonPath: .spec.class.name
    served: true
    storage: true
    subresources: {}
