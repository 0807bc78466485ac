---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    chandler.dev/schema-revision: "1"
    controller-gen.kubebuilder.io/version: v0.23.0
  name: serviceinstances.chandler.dev
spec:
  group: chandler.dev
  names:
    categories:
    - chandler
    kind: ServiceInstance
    listKind: ServiceInstanceList
    plural: serviceinstances
    shortNames:
    - sinstance
    - si
    singular: serviceinstance
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.class
      name: Class
      type: string
    - jsonPath: .status.plan.name
      name: Plan
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[0].reason
      name: Status
      type: string
    - jsonPath: .status.maintenance.available
      name: Upgrade
      priority: 1
      type: string
    - jsonPath: .status.externalID
      name: ID
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[0].message
      name: Message
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: |-
          ServiceInstance asks a broker for a service, such as a database. Deleting it deletes the
          service and its data, unless its deletionPolicy is Retain.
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
            description: Spec says which service is wanted.
            properties:
              broker:
                description: Broker is needed only when several brokers offer the
                  class. Its namespace is optional.
                properties:
                  name:
                    description: Name of the object.
                    maxLength: 253
                    minLength: 1
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                  namespace:
                    description: Namespace of the object.
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                required:
                - name
                type: object
              class:
                description: |-
                  Class is the broker's name for the offering, or its id. Once the service exists, another
                  class stalls the instance and deletes nothing.
                maxLength: 1024
                minLength: 1
                type: string
              deletionPolicy:
                description: |-
                  DeletionPolicy says what deleting this object does. Delete deletes the service. Retain
                  keeps it and leaves a receipt. The default is Delete, or Retain for an adopted service.
                enum:
                - Delete
                - Retain
                type: string
              deletionProtection:
                description: |-
                  DeletionProtection refuses the deletion of this object. If its namespace is deleted, the
                  object goes and the service is retained.
                type: boolean
              externalID:
                description: |-
                  ExternalID adopts a service that exists, in place of creating one. A receipt must grant
                  the id to this namespace: see `chandler adopt`.
                maxLength: 255
                pattern: ^[[:graph:]]*$
                type: string
              maintenance:
                description: Maintenance asks for upgrades, which can mean downtime.
                  Without it, they are only reported.
                properties:
                  policy:
                    description: Policy Automatic upgrades the instance whenever the
                      plan offers another version.
                    enum:
                    - Automatic
                    type: string
                  version:
                    description: Version upgrades the instance once the plan offers
                      this version.
                    maxLength: 256
                    minLength: 1
                    type: string
                type: object
                x-kubernetes-validations:
                - message: set exactly one of version and policy
                  rule: has(self.version) != has(self.policy)
              parameters:
                description: |-
                  Parameters go to the broker, after a check against the plan's schema. A change updates the
                  service. Anyone who can read the instance can read them: put secrets in parametersFrom.
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-preserve-unknown-fields: true
              parametersFrom:
                description: ParametersFrom adds parameters from Secrets and ConfigMaps,
                  which are watched for changes.
                items:
                  description: ParameterSource takes parameters from a Secret or a
                    ConfigMap.
                  properties:
                    configMapKeyRef:
                      description: ConfigMapKeyRef reads a key of a ConfigMap.
                      properties:
                        key:
                          description: Key to read.
                          maxLength: 253
                          minLength: 1
                          type: string
                        name:
                          description: Name of the object.
                          maxLength: 253
                          minLength: 1
                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                          type: string
                      required:
                      - key
                      - name
                      type: object
                    path:
                      description: |-
                        Path is a JSON Pointer, such as /admin/password, at which the key's content is set as one
                        string, less a final line break. Without it, the content is a JSON or YAML object that is
                        merged in. Two sources may not set the same value.
                      maxLength: 512
                      type: string
                      x-kubernetes-validations:
                      - message: path is a JSON Pointer and starts with a slash, as
                          in /admin/password
                        rule: self.startsWith('/')
                    secretKeyRef:
                      description: SecretKeyRef reads a key of a Secret. Its values
                        are never shown.
                      properties:
                        key:
                          description: Key to read.
                          maxLength: 253
                          minLength: 1
                          type: string
                        name:
                          description: Name of the object.
                          maxLength: 253
                          minLength: 1
                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                          type: string
                      required:
                      - key
                      - name
                      type: object
                  type: object
                  x-kubernetes-validations:
                  - message: set exactly one of secretKeyRef and configMapKeyRef
                    rule: has(self.secretKeyRef) != has(self.configMapKeyRef)
                maxItems: 32
                type: array
                x-kubernetes-list-type: atomic
              plan:
                description: |-
                  Plan is the broker's name for the plan, or its id. It may be left out where there is a
                  default plan, or only one. A change updates the service, if the current plan allows that.
                maxLength: 1024
                type: string
              shareWith:
                description: |-
                  ShareWith lists the other namespaces that may bind to this instance. Taking one off the
                  list, or deleting the instance, revokes that namespace's bindings.
                items:
                  description: Share names a namespace that may bind to an instance.
                  properties:
                    namespace:
                      description: Namespace that may bind.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                  required:
                  - namespace
                  type: object
                maxItems: 256
                type: array
                x-kubernetes-list-map-keys:
                - namespace
                x-kubernetes-list-type: map
            required:
            - class
            type: object
          status:
            default:
              observedGeneration: -1
            description: Status describes the service as it is.
            properties:
              broker:
                description: Broker is the broker that holds the service.
                properties:
                  name:
                    description: Name of the object.
                    maxLength: 253
                    minLength: 1
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                  namespace:
                    description: Namespace of the object.
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                required:
                - name
                type: object
              class:
                description: Class is the offering that the spec resolved to.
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
              conditions:
                description: |-
                  Conditions are Ready and, while they apply, Reconciling, Stalled and Drifted.
                  The most telling comes first.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              dashboardURL:
                description: DashboardURL is the broker's page for the service.
                type: string
              externalID:
                description: ExternalID is the id under which the broker knows this
                  resource.
                type: string
              maintenance:
                description: Maintenance shows the version in effect, and any upgrade
                  on offer.
                properties:
                  available:
                    description: Available is the plan's version, when that is another
                      one.
                    type: string
                  description:
                    description: Description says what the upgrade does.
                    type: string
                  version:
                    description: Version is the version in effect, where it is known.
                    type: string
                type: object
              metadata:
                description: Metadata is what the broker says about the service, for
                  display.
                properties:
                  attributes:
                    additionalProperties:
                      type: string
                    description: Attributes describe the service.
                    type: object
                    x-kubernetes-map-type: atomic
                  labels:
                    additionalProperties:
                      type: string
                    description: Labels classify the service.
                    type: object
                    x-kubernetes-map-type: atomic
                type: object
              observedGeneration:
                description: ObservedGeneration is the generation that this status
                  describes.
                format: int64
                type: integer
              operation:
                description: Operation is the work in progress at the broker.
                properties:
                  deadline:
                    description: Deadline is when the operation will count as failed.
                    format: date-time
                    type: string
                  description:
                    description: Description is the broker's last word on its progress.
                    type: string
                  startedAt:
                    description: StartedAt is when the request was sent.
                    format: date-time
                    type: string
                  type:
                    description: Type is Create, Update or Delete.
                    type: string
                required:
                - deadline
                - startedAt
                - type
                type: object
              plan:
                description: Plan is the plan in effect.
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
              record:
                description: |-
                  Record is the controller's own copy of the chandler.dev/record annotation, which it repairs.
                  Its content is private to Chandler.
                type: string
              restoredRecord:
                description: |-
                  RestoredRecord keeps a restored record that has not been accepted yet, so that replacing the
                  object cannot lose it. It is for Chandler alone.
                type: string
              warnings:
                description: Warnings describe the parts of the broker's replies that
                  were not used.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
            type: object
            x-kubernetes-map-type: atomic
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
