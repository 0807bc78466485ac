---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    chandler.dev/schema-revision: "1"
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
              removed:
                description: Removed says that the plan has left the catalog, and
                  is kept for the instances that use it.
                type: boolean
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
