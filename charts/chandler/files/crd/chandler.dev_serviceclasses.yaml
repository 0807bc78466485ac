---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    chandler.dev/schema-revision: "1"
    controller-gen.kubebuilder.io/version: v0.23.0
  name: serviceclasses.chandler.dev
spec:
  group: chandler.dev
  names:
    categories:
    - chandler
    kind: ServiceClass
    listKind: ServiceClassList
    plural: serviceclasses
    shortNames:
    - sclass
    singular: serviceclass
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.name
      name: Class
      type: string
    - jsonPath: .spec.broker
      name: Broker
      type: string
    - jsonPath: .status.plans
      name: Plans
      type: integer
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
        description: ServiceClass is one offering in a broker's catalog. The controller
          writes it; edits are undone.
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
              allowContextUpdates:
                description: AllowContextUpdates says that the broker wants to hear
                  when only an instance's context changes.
                type: boolean
              bindingsRetrievable:
                description: BindingsRetrievable says that the broker can be asked
                  for credentials again.
                type: boolean
              broker:
                description: Broker is the name of the ServiceBroker, in the same
                  namespace.
                type: string
              description:
                description: Description is the broker's account of the offering.
                type: string
              id:
                description: ID is the broker's id for it, which never changes.
                type: string
              instancesRetrievable:
                description: InstancesRetrievable says that the broker can be asked
                  about an instance.
                type: boolean
              metadata:
                description: Metadata is what the broker gives for display, such as
                  displayName and documentationUrl.
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-preserve-unknown-fields: true
              name:
                description: Name is the broker's name for it.
                type: string
              requires:
                description: |-
                  Requires lists Cloud Foundry features that the offering expects, such as volume_mount.
                  Chandler supports none of them: bindings deliver their credentials only.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              tags:
                description: Tags classify the offering.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
            required:
            - broker
            - id
            type: object
          status:
            description: Status says whether the class is on offer.
            properties:
              plans:
                description: Plans is the number of the class's plans that are in
                  the catalog.
                format: int32
                type: integer
              removed:
                description: Removed says that the class has left the catalog, and
                  is kept for the instances that use it.
                type: boolean
            required:
            - plans
            type: object
        required:
        - spec
        type: object
    selectableFields:
    - jsonPath: .spec.broker
    served: true
    storage: true
    subresources: {}
