# Chandler for Kubernetes 1.34 and later. Generated from charts/chandler by make generate. DO NOT EDIT.
# To uninstall and keep every service: kubectl delete --filename FILE --selector chandler.dev/uninstall!=keep
apiVersion: v1
kind: Namespace
metadata:
  name: chandler-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
    chandler.dev/uninstall: keep
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    kustomize.toolkit.fluxcd.io/prune: disabled
---
# Source: chandler/templates/namespace.yaml
apiVersion: v1
kind: Namespace
metadata:
  name: "chandler-catalog"
  labels:
    chandler.dev/uninstall: keep
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    kustomize.toolkit.fluxcd.io/prune: disabled
---
# Source: chandler/templates/controller.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: chandler
  namespace: "chandler-system"
  labels:
    app.kubernetes.io/name: chandler
    app.kubernetes.io/version: "0.1.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/component: controller
      app.kubernetes.io/name: chandler
      chandler.dev/shard: main
---
# Source: chandler/templates/controller-roles.yaml
# The account and its right to the lease outlive an uninstall, so that a pod that is stopping can still release the lease.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: chandler
  namespace: "chandler-system"
  labels:
    chandler.dev/uninstall: keep
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    kustomize.toolkit.fluxcd.io/prune: disabled
---
# Source: chandler/templates/types.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    chandler.dev/schema-revision: "2"
    controller-gen.kubebuilder.io/version: v0.23.0
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    app.kubernetes.io/name: chandler
    app.kubernetes.io/version: 0.1.0
    chandler.dev/uninstall: keep
    servicebinding.io/provisioned-service: "true"
  name: servicebindings.chandler.dev
spec:
  group: chandler.dev
  names:
    categories:
    - chandler
    kind: ServiceBinding
    listKind: ServiceBindingList
    plural: servicebindings
    shortNames:
    - sbinding
    - sb
    singular: servicebinding
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.instanceRef.name
      name: Instance
      type: string
    - jsonPath: .status.binding.name
      name: Secret
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[0].reason
      name: Status
      type: string
    - jsonPath: .status.service.name
      name: Service
      priority: 1
      type: string
    - jsonPath: .status.expiresAt
      name: Expires
      priority: 1
      type: string
    - jsonPath: .status.nextRotation
      name: Next Rotation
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
          ServiceBinding asks for credentials to an instance, which arrive in a Secret. Deleting it
          revokes them, unless its deletionPolicy is Retain.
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
            description: Spec says which credentials are wanted, and where.
            properties:
              deletionPolicy:
                description: |-
                  DeletionPolicy says what deleting this object does. Delete revokes the credentials and
                  removes the Secret. Retain keeps both. The default is Delete, or Retain for an adopted binding.
                  A binding to another namespace's instance is always revoked.
                enum:
                - Delete
                - Retain
                type: string
              expose:
                description: Expose lets applications reach the service at a name
                  that never changes.
                properties:
                  ingress:
                    description: Ingress routes HTTP requests from outside the cluster
                      to the Service.
                    properties:
                      className:
                        description: ClassName picks the ingress controller. Without
                          it, the Ingress's class is left to others.
                        maxLength: 253
                        pattern: ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?)?$
                        type: string
                      host:
                        description: Host is the name that clients outside use.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: must be a lower-case host name with no scheme,
                            port or path, as in orders.example.com
                          rule: self.matches('^([*][.])?[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                            && !isIP(self)
                      port:
                        description: Port of the Service, which gains it if it lacks
                          it. The default is its first TCP port.
                        format: int32
                        maximum: 65535
                        minimum: 1
                        type: integer
                      tlsSecretName:
                        description: TLSSecretName names the Secret, in this namespace,
                          with the host's certificate.
                        maxLength: 253
                        pattern: ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?)?$
                        type: string
                    required:
                    - host
                    type: object
                  service:
                    description: |-
                      Service is a name that follows the broker's address through every rotation: an ExternalName
                      for a host name, or a Service with EndpointSlices for IP addresses.
                    properties:
                      name:
                        description: |-
                          Name of the Service. The default is the binding's name. A Service that already carries the
                          binding's label is adopted under its own name, which status.service shows. A change of this
                          field replaces the Service.
                        maxLength: 63
                        type: string
                        x-kubernetes-validations:
                        - message: must be lower-case letters, digits and hyphens,
                            and start with a letter, as in orders-db
                          rule: self.matches('^([a-z]([-a-z0-9]*[a-z0-9])?)?$')
                      ports:
                        description: 'Ports replace those of the broker''s reply:
                          its endpoints, else its host and port, else its URI.'
                        items:
                          description: ExposedPort is one port of the Service.
                          properties:
                            name:
                              description: Name of the port. The default is its protocol
                                and number, as in tcp-5432.
                              maxLength: 63
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              type: string
                            port:
                              description: Port is what applications connect to.
                              format: int32
                              maximum: 65535
                              minimum: 1
                              type: integer
                            protocol:
                              default: TCP
                              description: Protocol of the port.
                              enum:
                              - TCP
                              - UDP
                              - SCTP
                              type: string
                            targetPort:
                              description: |-
                                TargetPort is where the service listens. The default is port. Another works only with IP
                                addresses, since a host name is a mere alias in DNS.
                              format: int32
                              maximum: 65535
                              minimum: 1
                              type: integer
                          required:
                          - port
                          type: object
                        maxItems: 32
                        type: array
                        x-kubernetes-list-map-keys:
                        - port
                        - protocol
                        x-kubernetes-list-type: map
                        x-kubernetes-validations:
                        - message: two ports have the same name
                          rule: self.all(p, !has(p.name) || self.exists_one(q, has(q.name)
                            && q.name == p.name))
                    type: object
                  serviceMonitor:
                    description: |-
                      ServiceMonitor has Prometheus scrape the Service. It needs IP addresses from the broker, and
                      the Prometheus Operator's type, which may be installed later.
                    properties:
                      path:
                        description: Path of the metrics. The default is /metrics.
                        maxLength: 1024
                        type: string
                        x-kubernetes-validations:
                        - message: must start with a slash, as in /metrics
                          rule: self.startsWith('/')
                      port:
                        description: Port of the Service, which gains it if it lacks
                          it. The default is its first TCP port.
                        format: int32
                        maximum: 65535
                        minimum: 1
                        type: integer
                    type: object
                type: object
                x-kubernetes-validations:
                - message: 'an ingress or a serviceMonitor needs the Service: add
                    ''service: {}'''
                  rule: has(self.service) || !(has(self.ingress) || has(self.serviceMonitor))
              externalID:
                description: |-
                  ExternalID adopts a binding that exists, in place of creating one. It works only in the
                  instance's own namespace.
                maxLength: 255
                pattern: ^[[:graph:]]*$
                type: string
              instanceRef:
                description: |-
                  InstanceRef names the instance, by default in the binding's own namespace. Once the binding
                  exists, another instance stalls it and revokes nothing.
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
              parameters:
                description: |-
                  Parameters go to the broker, after a check against the plan's schema. A change rotates the
                  credentials. Anyone who can read the binding can read them: put secrets in parametersFrom.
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
              restart:
                description: |-
                  Restart lists the workloads, in this namespace, that are rolled when the Secret's data
                  changes. Old credentials stay until each has finished its rollout and its old pods are gone.
                items:
                  description: Workload names a workload in the binding's namespace.
                  properties:
                    kind:
                      description: Kind of the workload.
                      enum:
                      - Deployment
                      - StatefulSet
                      - DaemonSet
                      type: string
                    name:
                      description: Name of the object.
                      maxLength: 253
                      minLength: 1
                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                      type: string
                  required:
                  - kind
                  - name
                  type: object
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - kind
                - name
                x-kubernetes-list-type: map
              restartAll:
                description: |-
                  RestartAll, if true, also restarts every other Deployment, StatefulSet and DaemonSet that uses the
                  Secret, unless another controller owns it. If it is unset, the binding warns of workloads that a
                  rotation would break. Set it to false if something else restarts them.
                type: boolean
              rotation:
                description: |-
                  Rotation replaces the credentials on a schedule. Without it they are still replaced on
                  request, on a change of parameters, and before they expire.
                properties:
                  every:
                    description: Every is how old the credentials may get.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: 'must be a duration of at least 10s, such as 720h (units:
                        s, m, h)'
                      rule: duration(self) >= duration('10s')
                  overlap:
                    description: |-
                      Overlap is how long old credentials keep working once the new ones are in the Secret and
                      the old pods of every restarted workload are gone. The default is 1h.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: 'must be a duration, such as 1h (units: s, m, h)'
                      rule: duration(self) >= duration('0s')
                type: object
              secret:
                description: Secret shapes the Secret that receives the credentials.
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    description: Annotations go on the Secret, in the same way as
                      labels.
                    maxProperties: 64
                    type: object
                    x-kubernetes-validations:
                    - message: a key must be an annotation's name, such as team or
                        example.com/team
                      rule: self.all(k, !format.qualifiedName().validate(k).hasValue())
                    - message: the prefix chandler.dev/ is Chandler's own, and last-applied-configuration
                        is kubectl's
                      rule: self.all(k, !k.startsWith('chandler.dev/') && k != 'kubectl.kubernetes.io/last-applied-configuration')
                  format:
                    description: |-
                      Format lays out the credentials. Keys, the default, gives each a key of its own. JSON puts
                      them all in credentials.json, and VCAP in VCAP_SERVICES, as Cloud Foundry does.
                    enum:
                    - Keys
                    - JSON
                    - VCAP
                    type: string
                  labels:
                    additionalProperties:
                      description: LabelValue is the value of a label.
                      maxLength: 63
                      pattern: ^([a-zA-Z0-9]([-._a-zA-Z0-9]*[a-zA-Z0-9])?)?$
                      type: string
                    description: Labels go on the Secret. One that is taken out of
                      here is removed; those of others stay.
                    maxProperties: 64
                    type: object
                    x-kubernetes-validations:
                    - message: a key must be a label's name, such as team or example.com/team
                      rule: self.all(k, !format.qualifiedName().validate(k).hasValue())
                    - message: the prefix chandler.dev/ is Chandler's own
                      rule: self.all(k, !k.startsWith('chandler.dev/'))
                  name:
                    description: Name of the Secret. The default is the binding's
                      name.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                  omit:
                    description: |-
                      Omit leaves out credentials, by the broker's name or by their key, and the keys type and
                      provider. "*" leaves out all that the format writes. Templates still see every credential.
                    items:
                      maxLength: 1024
                      type: string
                    maxItems: 128
                    type: array
                    x-kubernetes-list-type: set
                  template:
                    additionalProperties:
                      description: SecretTemplate is a Go template that gives the
                        value of one key.
                      maxLength: 16384
                      type: string
                    description: |-
                      Template adds or replaces keys, each with a Go template over the credentials, such as
                      "postgres://{{ urlescape .username }}:{{ urlescape .password }}@{{ .host }}".
                      A template that fails stalls the binding, and leaves the Secret as it was.
                    maxProperties: 64
                    type: object
                    x-kubernetes-validations:
                    - message: a key is 1 to 253 letters, digits, '-', '_' or '.',
                        and does not start with '..'
                      rule: self.all(k, size(k) <= 253 && k.matches('^[-._a-zA-Z0-9]+$')
                        && k != '.' && !k.startsWith('..'))
                  type:
                    description: |-
                      Type is the kind of service, as servicebinding.io libraries know it, such as postgresql. It is
                      the value of the key type. The default is the broker's own credential "type", or else the
                      class's name. The Secret's own type, servicebinding.io/<type>, is set when the Secret is first
                      made, and stays.
                    maxLength: 63
                    pattern: ^[a-zA-Z0-9][-._a-zA-Z0-9]*$
                    type: string
                type: object
                x-kubernetes-validations:
                - message: set the key type in either type or template, not both
                  rule: '!has(self.type) || !has(self.template) || !(''type'' in self.template)'
            required:
            - instanceRef
            type: object
          status:
            default:
              observedGeneration: -1
            description: Status describes the credentials in use.
            properties:
              binding:
                description: Binding names the Secret, once it exists.
                properties:
                  name:
                    description: Name of the object.
                    maxLength: 253
                    minLength: 1
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                required:
                - name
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
              expiresAt:
                description: ExpiresAt is when the broker says that the credentials
                  stop working.
                format: date-time
                type: string
              exposed:
                description: Exposed lists the objects, so that each is repaired and
                  deleted even if an edit strips its metadata.
                items:
                  description: ExposedObject identifies an object in the binding's
                    namespace.
                  properties:
                    kind:
                      description: Kind is Service, EndpointSlice, Ingress or ServiceMonitor.
                      type: string
                    name:
                      description: Name of the object.
                      type: string
                    uid:
                      description: UID of the object.
                      type: string
                  required:
                  - kind
                  - name
                  - uid
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              externalID:
                description: ExternalID is the id under which the broker knows this
                  resource.
                type: string
              nextRotation:
                description: NextRotation is when they are due to be replaced.
                format: date-time
                type: string
              observedGeneration:
                description: ObservedGeneration is the generation that this status
                  describes.
                format: int64
                type: integer
              oldCredentials:
                description: OldCredentials lists the replaced credentials that are
                  still in their overlap.
                items:
                  description: OldCredentials are credentials that a rotation has
                    replaced, and that are not yet revoked.
                  properties:
                    expiresAt:
                      description: ExpiresAt is when the broker says that they stop
                        working, which may be sooner.
                      format: date-time
                      type: string
                    externalID:
                      description: ExternalID is their id at the broker.
                      type: string
                    revokeAt:
                      description: RevokeAt is when their overlap ends. It is unset
                        until the overlap has started.
                      format: date-time
                      type: string
                  required:
                  - externalID
                  type: object
                type: array
                x-kubernetes-list-type: atomic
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
              secretRevision:
                description: |-
                  SecretRevision identifies the Secret's data as of the last time that every workload to
                  restart had been told of it.
                type: string
              secretType:
                description: SecretType is that Secret's type, which it gets again
                  if it is deleted.
                type: string
              secretUID:
                description: SecretUID identifies that Secret, so that it is repaired
                  even if an edit strips its metadata.
                type: string
              service:
                description: Service names the Service, once there is one.
                properties:
                  name:
                    description: Name is what applications connect to.
                    type: string
                  requestedName:
                    description: RequestedName is the name that the spec asked for,
                      if a Service of another name was adopted.
                    type: string
                required:
                - name
                type: object
              warnings:
                description: Warnings describe the parts of the broker's replies that
                  were not used.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              workloads:
                description: |-
                  Workloads lists up to 32 workloads that use the Secret, with those that are not restarted first.
                  It is filled in only if the credentials rotate, or restartAll is true.
                items:
                  description: SecretUser is a workload whose pods use a binding's
                    Secret.
                  properties:
                    kind:
                      description: Kind of the workload.
                      enum:
                      - Deployment
                      - StatefulSet
                      - DaemonSet
                      type: string
                    name:
                      description: Name of the object.
                      maxLength: 253
                      minLength: 1
                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                      type: string
                    reads:
                      description: Reads says how the pods read the Secret.
                      type: string
                    restarted:
                      description: Restarted says whether the binding restarts the
                        workload when the Secret changes.
                      type: boolean
                  required:
                  - kind
                  - name
                  - reads
                  - restarted
                  type: object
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
---
# Source: chandler/templates/types.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    chandler.dev/schema-revision: "3"
    controller-gen.kubebuilder.io/version: v0.23.0
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    app.kubernetes.io/name: chandler
    app.kubernetes.io/version: 0.1.0
    chandler.dev/uninstall: keep
  name: servicebrokers.chandler.dev
spec:
  group: chandler.dev
  names:
    categories:
    - chandler
    kind: ServiceBroker
    listKind: ServiceBrokerList
    plural: servicebrokers
    shortNames:
    - sbroker
    singular: servicebroker
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.url
      name: URL
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[0].reason
      name: Status
      type: string
    - jsonPath: .status.apiVersion
      name: API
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
          ServiceBroker registers a broker, whose catalog then appears as classes and plans beside it.
          A broker in the global namespace (chandler-catalog by default) serves the whole cluster.
          One elsewhere is private to its namespace, and works only if the operator allows private brokers.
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
            description: Spec says how to reach the broker.
            properties:
              apiVersion:
                description: |-
                  APIVersion pins the version of the Open Service Broker API. When unset, Chandler starts
                  at 2.17, steps down while the broker refuses, and shows the result in the status.
                enum:
                - "2.11"
                - "2.12"
                - "2.13"
                - "2.14"
                - "2.15"
                - "2.16"
                - "2.17"
                type: string
              auth:
                description: Auth says how Chandler logs in. Every Secret is in the
                  broker's own namespace.
                maxProperties: 1
                properties:
                  basic:
                    description: Basic names a Secret with the keys username and password.
                    properties:
                      secretRef:
                        description: SecretRef names a Secret in the broker's namespace.
                        properties:
                          name:
                            description: Name of the object.
                            maxLength: 253
                            minLength: 1
                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                            type: string
                        required:
                        - name
                        type: object
                    required:
                    - secretRef
                    type: object
                  bearer:
                    description: Bearer names a Secret with the key token.
                    properties:
                      secretRef:
                        description: SecretRef names a Secret in the broker's namespace.
                        properties:
                          name:
                            description: Name of the object.
                            maxLength: 253
                            minLength: 1
                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                            type: string
                        required:
                        - name
                        type: object
                    required:
                    - secretRef
                    type: object
                  oauth2:
                    description: OAuth2 gets tokens with the client credentials grant.
                    properties:
                      scopes:
                        description: Scopes to ask for.
                        items:
                          maxLength: 512
                          minLength: 1
                          type: string
                        maxItems: 32
                        type: array
                        x-kubernetes-list-type: atomic
                      secretRef:
                        description: SecretRef names a Secret with the keys clientID
                          and clientSecret.
                        properties:
                          name:
                            description: Name of the object.
                            maxLength: 253
                            minLength: 1
                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                            type: string
                        required:
                        - name
                        type: object
                      tokenURL:
                        description: TokenURL is the token endpoint. The broker's
                          tls and timeout apply to it too.
                        maxLength: 2048
                        type: string
                        x-kubernetes-validations:
                        - message: tokenURL must look like https://login.example.com/oauth/token
                          rule: self.matches('^https?://[^/?#[:space:]]+([/?][^#[:space:]]*)?$')
                        - message: 'tokenURL must not hold a login: put it in the
                            Secret that secretRef names'
                          rule: '!self.matches(''^[^/]*//[^/]*@'')'
                    required:
                    - secretRef
                    - tokenURL
                    type: object
                type: object
              contextAnnotations:
                description: |-
                  ContextAnnotations lists the annotations, of an instance and of its namespace, that the
                  broker is told about. A * matches any text. By default it is told of none.
                items:
                  maxLength: 317
                  minLength: 1
                  type: string
                maxItems: 32
                type: array
                x-kubernetes-list-type: atomic
              driftInterval:
                default: 1h
                description: |-
                  DriftInterval is how often each instance is compared with the broker's own account of it,
                  and each binding is checked to exist, where the broker can be asked. 0s turns both off.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: 'must be 0s or a duration of at least 1s, such as 1h (units:
                    s, m, h)'
                  rule: duration(self) >= duration('1s') || duration(self) == duration('0s')
              lenientDelete:
                description: |-
                  LenientDelete accepts 404, 204 or an empty 200 as proof of a deletion. Set it only for a
                  broker that never answers 410, because a wrong route also gives 404.
                type: boolean
              maxConcurrentRequests:
                default: 16
                description: MaxConcurrentRequests limits the requests for instances
                  and bindings that are open at once.
                format: int32
                maximum: 128
                minimum: 1
                type: integer
              offers:
                description: |-
                  Offers says who may order what. Without it, every plan is offered to every namespace.
                  With it, the first rule that matches decides, and what no rule matches is not offered.
                items:
                  description: |-
                    Offer is one rule on who may order what. It matches when all of its filters do. Tightening a
                    rule stops new orders and plan changes, and never deletes anything.
                  properties:
                    classes:
                      description: Classes filters by the broker's names or ids. A
                        * matches any text.
                      items:
                        maxLength: 1024
                        type: string
                      maxItems: 256
                      minItems: 1
                      type: array
                      x-kubernetes-list-type: atomic
                    defaultParameters:
                      description: |-
                        DefaultParameters fill in what a new instance leaves out, up to 16 KiB. An instance keeps
                        the defaults that it was created with. Tenants can read them, so they must hold no secret.
                      type: object
                      x-kubernetes-map-type: atomic
                      x-kubernetes-preserve-unknown-fields: true
                    defaultPlan:
                      description: DefaultPlan is the name or id of the plan, among
                        this rule's, that an instance gets when it names none.
                      maxLength: 1024
                      type: string
                    exclude:
                      description: Exclude withholds what the rule matches.
                      type: boolean
                    free:
                      description: Free filters for the free plans, or for the paid
                        ones.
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
                    plans:
                      description: Plans filters by the broker's names or ids. A *
                        matches any text.
                      items:
                        maxLength: 1024
                        type: string
                      maxItems: 256
                      minItems: 1
                      type: array
                      x-kubernetes-list-type: atomic
                  type: object
                  x-kubernetes-validations:
                  - message: a rule that excludes has no defaults and no quota
                    rule: '!(has(self.exclude) && self.exclude && (has(self.defaultPlan)
                      || has(self.defaultParameters) || has(self.maxInstances)))'
                maxItems: 64
                minItems: 1
                type: array
                x-kubernetes-list-type: atomic
              orphanMitigation:
                default: Automatic
                description: |-
                  OrphanMitigation says who deletes what a failed create may have left behind. With
                  Automatic, Chandler does, where that is provably safe. With Manual, it waits for
                  `chandler retry`, so that there is time to investigate.
                enum:
                - Automatic
                - Manual
                type: string
              provider:
                default: osb
                description: Provider is osb, or the name of a provider that a program
                  compiled in through the library.
                maxLength: 63
                minLength: 1
                type: string
              refreshInterval:
                default: 10m
                description: RefreshInterval is how often the catalog is fetched.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: 'must be a duration of at least 1s, such as 10m (units:
                    s, m, h)'
                  rule: duration(self) >= duration('1s')
              schemaValidation:
                default: Enforce
                description: |-
                  SchemaValidation says what happens to parameters that break a plan's schema. With Enforce,
                  Chandler refuses them. With Warn, it sends them with a warning, and the broker decides.
                  Set Warn for a broker that accepts more than its schemas allow.
                enum:
                - Enforce
                - Warn
                type: string
              suspend:
                description: Suspend stops every call to the broker. Instances and
                  bindings stay usable, and changes wait.
                type: boolean
              timeout:
                default: 60s
                description: Timeout limits each request.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration from 1s to 30m, such as 60s
                  rule: duration(self) >= duration('1s') && duration(self) <= duration('30m')
              tls:
                description: TLS says how the broker's certificate is checked. By
                  default the system's roots are trusted.
                properties:
                  caBundle:
                    description: CABundle holds the PEM certificates to trust, in
                      place of the system's roots.
                    maxLength: 524288
                    type: string
                  caSecretRef:
                    description: |-
                      CASecretRef names a Secret whose key ca.crt holds PEM certificates to trust, in place of
                      the system's roots.
                    properties:
                      name:
                        description: Name of the object.
                        maxLength: 253
                        minLength: 1
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                    required:
                    - name
                    type: object
                  clientCertSecretRef:
                    description: |-
                      ClientCertSecretRef names a Secret whose keys tls.crt and tls.key hold the PEM certificate
                      and key for mutual TLS.
                    properties:
                      name:
                        description: Name of the object.
                        maxLength: 253
                        minLength: 1
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                    required:
                    - name
                    type: object
                  insecureSkipVerify:
                    description: InsecureSkipVerify accepts any certificate, and so
                      lets anyone on the path read credentials.
                    type: boolean
                type: object
                x-kubernetes-validations:
                - message: 'insecureSkipVerify would ignore the CA: set one or the
                    other'
                  rule: '!(has(self.insecureSkipVerify) && self.insecureSkipVerify
                    && (has(self.caBundle) || has(self.caSecretRef)))'
              url:
                description: URL of the broker, with any path prefix and without /v2.
                maxLength: 2048
                type: string
                x-kubernetes-validations:
                - message: url must look like https://broker.example.com/prefix, with
                    no query or spaces
                  rule: self.matches('^https?://[^/?#[:space:]]+(/[^?#[:space:]]*)?$')
                - message: 'url must not hold a login: put it in a Secret, and name
                    that in auth.basic.secretRef'
                  rule: '!self.matches(''^[^/]*//[^/]*@'')'
            type: object
            x-kubernetes-validations:
            - message: set url, or name a provider that is compiled into the controller
              rule: self.provider != 'osb' || has(self.url)
            - message: url, auth, tls, apiVersion and lenientDelete apply only to
                the provider osb
              rule: self.provider == 'osb' || !(has(self.url) || has(self.auth) ||
                has(self.tls) || has(self.apiVersion) || has(self.lenientDelete))
          status:
            default:
              observedGeneration: -1
            description: Status describes the last catalog.
            properties:
              apiVersion:
                description: APIVersion is the version of the Open Service Broker
                  API in use.
                type: string
              catalog:
                description: Catalog describes the last catalog that was stored in
                  full.
                properties:
                  changedAt:
                    description: ChangedAt is when this catalog was first seen. A
                      refresh that finds no change writes nothing.
                    format: date-time
                    type: string
                  classes:
                    description: Classes is the number of classes on offer.
                    format: int32
                    type: integer
                  digest:
                    description: Digest identifies the catalog's content.
                    type: string
                  plans:
                    description: Plans is the number of plans on offer.
                    format: int32
                    type: integer
                  warnings:
                    description: Warnings name the entries and fields that could not
                      be used.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                required:
                - changedAt
                - classes
                - digest
                - plans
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
              connection:
                description: Connection changes whenever the way to reach the broker
                  does, its Secrets included.
                type: string
              lease:
                description: |-
                  Lease is the namespace and name of the Lease under which a controller serves the broker.
                  No other controller takes the broker while that Lease is live.
                type: string
              observedGeneration:
                description: ObservedGeneration is the generation that this status
                  describes.
                format: int64
                type: integer
              retry:
                description: Retry is present while the catalog cannot be fetched.
                properties:
                  at:
                    description: At is the time of the next try.
                    format: date-time
                    type: string
                  failures:
                    description: Failures is the number of failures in a row.
                    format: int32
                    type: integer
                  trigger:
                    description: Trigger identifies the inputs of the last try. When
                      they change, the wait ends.
                    type: string
                required:
                - at
                - failures
                - trigger
                type: object
              shard:
                description: Shard is the broker selector of the controller that serves
                  the broker, where several split the cluster.
                type: string
              takeover:
                description: Takeover is true for the moment in which a controller
                  takes the broker from a Lease that has ended.
                type: boolean
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
# Source: chandler/templates/types.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    chandler.dev/schema-revision: "1"
    controller-gen.kubebuilder.io/version: v0.23.0
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    app.kubernetes.io/name: chandler
    app.kubernetes.io/version: 0.1.0
    chandler.dev/uninstall: keep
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
---
# Source: chandler/templates/types.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    chandler.dev/schema-revision: "1"
    controller-gen.kubebuilder.io/version: v0.23.0
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    app.kubernetes.io/name: chandler
    app.kubernetes.io/version: 0.1.0
    chandler.dev/uninstall: keep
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
---
# Source: chandler/templates/types.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    chandler.dev/schema-revision: "2"
    controller-gen.kubebuilder.io/version: v0.23.0
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    app.kubernetes.io/name: chandler
    app.kubernetes.io/version: 0.1.0
    chandler.dev/uninstall: keep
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
---
# Source: chandler/templates/controller-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: chandler-controller
  labels:
    app.kubernetes.io/name: chandler
    app.kubernetes.io/version: "0.1.0"
rules:
# It neither creates nor deletes what users ask for.
- apiGroups: [chandler.dev]
  resources: [servicebindings, servicebrokers, serviceinstances]
  verbs: [get, list, watch, patch]
- apiGroups: [chandler.dev]
  resources: [servicebindings/status, servicebrokers/status, serviceinstances/status]
  verbs: [update, patch]
- apiGroups: [chandler.dev]
  resources: [serviceclasses, serviceplans]
  verbs: [get, list, watch, create, update, delete, deletecollection]
# A deletion that comes from deleting a type must delete no service.
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  resourceNames: [servicebindings.chandler.dev, serviceinstances.chandler.dev]
  verbs: [get]
# Who asked is believed only while this policy is in force.
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingadmissionpolicies, mutatingadmissionpolicybindings]
  resourceNames: [requester.chandler.dev]
  verbs: [get]
- apiGroups: [""]
  resources: [namespaces]
  verbs: [get, list, watch]
# Logins, parameters and credentials.
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, list, watch, create, patch, delete]
# Parameters and receipts. A Role in the global namespace would vanish while that namespace's deletion waits for the controller.
- apiGroups: [""]
  resources: [configmaps]
  verbs: [get, list, watch, create, update, delete]
# A controller whose lease is in another namespace may hold a broker.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get]
- apiGroups: [events.k8s.io]
  resources: [events]
  verbs: [create]
# A binding's spec.restart and spec.restartAll.
- apiGroups: [apps]
  resources: [daemonsets, deployments, statefulsets]
  verbs: [get, list, watch, patch]
# Old credentials stay until a restarted workload's old pods are gone. Only the pods' metadata is read.
- apiGroups: [""]
  resources: [pods]
  verbs: [list]
# A binding's spec.expose.
- apiGroups: [""]
  resources: [services]
  verbs: [get, list, watch, create, update, delete]
- apiGroups: [discovery.k8s.io]
  resources: [endpointslices]
  verbs: [get, list, watch, create, update, delete]
- apiGroups: [networking.k8s.io]
  resources: [ingresses]
  verbs: [get, list, watch, create, update, delete]
- apiGroups: [monitoring.coreos.com]
  resources: [servicemonitors]
  verbs: [get, list, watch, create, update, delete]
---
# Source: chandler/templates/user-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  annotations:
    chandler.dev/schema-revision: "2"
  labels:
    app.kubernetes.io/name: chandler
    app.kubernetes.io/version: 0.1.0
  name: chandler-operator
rules:
- apiGroups:
  - chandler.dev
  resources:
  - servicebindings
  - servicebrokers
  - serviceclasses
  - serviceinstances
  - serviceplans
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - chandler.dev
  resources:
  - servicebindings
  - servicebrokers
  - serviceinstances
  verbs:
  - create
  - update
  - patch
  - delete
  - deletecollection
- apiGroups:
  - chandler.dev
  resources:
  - servicebindings
  - serviceinstances
  verbs:
  - abandon
  - claim
- apiGroups:
  - ""
  resources:
  - namespaces
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ""
  - events.k8s.io
  resources:
  - events
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - list
---
# Source: chandler/templates/user-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  annotations:
    chandler.dev/schema-revision: "1"
  labels:
    app.kubernetes.io/name: chandler
    app.kubernetes.io/version: 0.1.0
  name: chandler-catalog-operator
rules:
- apiGroups:
  - ""
  resources:
  - configmaps
  - secrets
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - patch
  - delete
---
# Source: chandler/templates/user-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  annotations:
    chandler.dev/schema-revision: "1"
  labels:
    app.kubernetes.io/name: chandler
    app.kubernetes.io/version: 0.1.0
    servicebinding.io/controller: "true"
  name: chandler-servicebinding
rules:
- apiGroups:
  - chandler.dev
  resources:
  - servicebindings
  verbs:
  - get
  - list
  - watch
---
# Source: chandler/templates/user-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  annotations:
    chandler.dev/schema-revision: "1"
  labels:
    app.kubernetes.io/name: chandler
    app.kubernetes.io/version: 0.1.0
    rbac.authorization.k8s.io/aggregate-to-view: "true"
  name: chandler-view
rules:
- apiGroups:
  - chandler.dev
  resources:
  - servicebindings
  - servicebrokers
  - serviceclasses
  - serviceinstances
  - serviceplans
  verbs:
  - get
  - list
  - watch
---
# Source: chandler/templates/user-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  annotations:
    chandler.dev/schema-revision: "1"
  labels:
    app.kubernetes.io/name: chandler
    app.kubernetes.io/version: 0.1.0
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
  name: chandler-edit
rules:
- apiGroups:
  - chandler.dev
  resources:
  - servicebindings
  - serviceinstances
  verbs:
  - create
  - update
  - patch
  - delete
  - deletecollection
---
# Source: chandler/templates/user-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  annotations:
    chandler.dev/schema-revision: "1"
  labels:
    app.kubernetes.io/name: chandler
    app.kubernetes.io/version: 0.1.0
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
  name: chandler-admin
rules:
- apiGroups:
  - chandler.dev
  resources:
  - servicebindings
  - serviceinstances
  verbs:
  - abandon
- apiGroups:
  - chandler.dev
  resources:
  - servicebrokers
  verbs:
  - create
  - update
  - patch
  - delete
  - deletecollection
---
# Source: chandler/templates/user-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  annotations:
    chandler.dev/schema-revision: "1"
  labels:
    app.kubernetes.io/name: chandler
    app.kubernetes.io/version: 0.1.0
  name: chandler-catalog-reader
rules:
- apiGroups:
  - chandler.dev
  resources:
  - serviceclasses
  - serviceplans
  verbs:
  - get
  - list
  - watch
---
# Source: chandler/templates/controller-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: chandler-controller
  labels:
    app.kubernetes.io/name: chandler
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: chandler-controller}
subjects:
- {kind: ServiceAccount, name: chandler, namespace: "chandler-system"}
---
# Source: chandler/templates/controller-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: chandler-leader-election
  namespace: "chandler-system"
  labels:
    chandler.dev/uninstall: keep
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    kustomize.toolkit.fluxcd.io/prune: disabled
rules:
# Each shard has a lease, and reads the others'.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, create, update]
---
# Source: chandler/templates/controller-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: chandler-leader-election
  namespace: "chandler-system"
  labels:
    chandler.dev/uninstall: keep
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    kustomize.toolkit.fluxcd.io/prune: disabled
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: chandler-leader-election}
subjects:
- {kind: ServiceAccount, name: chandler, namespace: "chandler-system"}
---
# Source: chandler/templates/user-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: chandler-catalog-reader
  namespace: "chandler-catalog"
  labels:
    app.kubernetes.io/name: chandler
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: chandler-catalog-reader}
subjects:
  - kind: Group
    name: system:authenticated
---
# Source: chandler/templates/monitoring.yaml
apiVersion: v1
kind: Service
metadata:
  name: chandler-metrics
  namespace: "chandler-system"
  labels:
    app.kubernetes.io/name: chandler
    app.kubernetes.io/component: controller
spec:
  selector:
    app.kubernetes.io/name: chandler
    app.kubernetes.io/component: controller
  ports:
  - {name: metrics, port: 8080, targetPort: metrics}
---
# Source: chandler/templates/controller.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: chandler
  namespace: "chandler-system"
  labels:
    app.kubernetes.io/name: chandler
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/component: controller
      app.kubernetes.io/name: chandler
      chandler.dev/shard: main
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels:
        app.kubernetes.io/component: controller
        app.kubernetes.io/name: chandler
        chandler.dev/shard: main
    spec:
      serviceAccountName: chandler
      enableServiceLinks: false
      securityContext:
        # The image names the user, so a platform that assigns one may.
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: controller
        image: "chandler:0.1.0"
        imagePullPolicy: IfNotPresent
        args:
        - controller
        - --install-types=false
        - --leader-elect
        - --global-namespace=chandler-catalog
        - --log-level=info
        env:
        - name: POD_NAMESPACE
          valueFrom:
            fieldRef: {fieldPath: metadata.namespace}
        ports:
        - {name: metrics, containerPort: 8080}
        - {name: health, containerPort: 8081}
        startupProbe:
          httpGet: {path: /healthz, port: health}
          periodSeconds: 2
          failureThreshold: 150
        livenessProbe:
          httpGet: {path: /healthz, port: health}
          timeoutSeconds: 5
        readinessProbe:
          httpGet: {path: /readyz, port: health}
          periodSeconds: 5
          timeoutSeconds: 5
        resources:
          limits:
            memory: 512Mi
          requests:
            cpu: 100m
            memory: 128Mi
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        terminationMessagePolicy: FallbackToLogsOnError
      topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        matchLabelKeys: [pod-template-hash]
        labelSelector:
          matchLabels:
            app.kubernetes.io/component: controller
            app.kubernetes.io/name: chandler
            chandler.dev/shard: main
      - topologyKey: topology.kubernetes.io/zone
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        matchLabelKeys: [pod-template-hash]
        labelSelector:
          matchLabels:
            app.kubernetes.io/component: controller
            app.kubernetes.io/name: chandler
            chandler.dev/shard: main
---
# Source: chandler/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    chandler.dev/schema-revision: "1"
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    app.kubernetes.io/name: chandler
    app.kubernetes.io/version: 0.1.0
    chandler.dev/uninstall: keep
  name: deletion-protection.chandler.dev
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
    - apiGroups:
      - chandler.dev
      apiVersions:
      - v1
      operations:
      - DELETE
      resources:
      - serviceinstances
      scope: Namespaced
  validations:
  - expression: '!oldObject.?spec.?deletionProtection.orValue(false) || has(namespaceObject.metadata.deletionTimestamp)'
    messageExpression: '''the instance has spec.deletionProtection set. To delete
      it, first run: kubectl patch serviceinstances.chandler.dev '' + oldObject.metadata.name
      + '' --namespace '' + oldObject.metadata.namespace + '' --type merge --patch
      \''{"spec":{"deletionProtection":false}}\'''''
    reason: Forbidden
---
# Source: chandler/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  annotations:
    chandler.dev/schema-revision: "1"
  labels:
    app.kubernetes.io/name: chandler
    app.kubernetes.io/version: 0.1.0
  name: reads.chandler.dev
spec:
  failurePolicy: Fail
  matchConditions:
  - expression: request.resource.resource == 'servicebrokers' || dyn(object).spec.?parametersFrom.hasValue()
    name: names-a-source
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
    - apiGroups:
      - chandler.dev
      apiVersions:
      - v1
      operations:
      - CREATE
      - UPDATE
      resources:
      - servicebindings
      - servicebrokers
      - serviceinstances
      scope: Namespaced
  validations:
  - expression: size(variables.needs) <= 0 || authorizer.group('').resource(variables.needs[0][0]).namespace(request.namespace).name(variables.needs[0][1]).check('get').allowed()
    messageExpression: variables.needs[0].join('/') + variables.why
    reason: Forbidden
  - expression: size(variables.needs) <= 1 || authorizer.group('').resource(variables.needs[1][0]).namespace(request.namespace).name(variables.needs[1][1]).check('get').allowed()
    messageExpression: variables.needs[1].join('/') + variables.why
    reason: Forbidden
  - expression: size(variables.needs) <= 2 || authorizer.group('').resource(variables.needs[2][0]).namespace(request.namespace).name(variables.needs[2][1]).check('get').allowed()
    messageExpression: variables.needs[2].join('/') + variables.why
    reason: Forbidden
  - expression: size(variables.needs) <= 3 || authorizer.group('').resource(variables.needs[3][0]).namespace(request.namespace).name(variables.needs[3][1]).check('get').allowed()
    messageExpression: variables.needs[3].join('/') + variables.why
    reason: Forbidden
  - expression: size(variables.needs) <= 4 || authorizer.group('').resource(variables.needs[4][0]).namespace(request.namespace).name(variables.needs[4][1]).check('get').allowed()
    messageExpression: variables.needs[4].join('/') + variables.why
    reason: Forbidden
  - expression: size(variables.needs) <= 5 || authorizer.group('').resource(variables.needs[5][0]).namespace(request.namespace).name(variables.needs[5][1]).check('get').allowed()
    messageExpression: variables.needs[5].join('/') + variables.why
    reason: Forbidden
  - expression: size(variables.needs) <= 6 || authorizer.group('').resource(variables.needs[6][0]).namespace(request.namespace).name(variables.needs[6][1]).check('get').allowed()
    messageExpression: variables.needs[6].join('/') + variables.why
    reason: Forbidden
  - expression: size(variables.needs) <= 7 || authorizer.group('').resource(variables.needs[7][0]).namespace(request.namespace).name(variables.needs[7][1]).check('get').allowed()
    messageExpression: variables.needs[7].join('/') + variables.why
    reason: Forbidden
  - expression: '[''secrets'', ''configmaps''].all(resource, !variables.needs.exists(i,
      need, i >= 8 && need[0] == resource) || authorizer.group('''').resource(resource).namespace(request.namespace).check(''get'').allowed())'
    messageExpression: '''to name more than 8 Secrets and ConfigMaps in one change,
      you need the right to get all secrets, or all configmaps, in namespace '' +
      request.namespace + ''. Or add them 8 at a time'''
    reason: Forbidden
  variables:
  - expression: dyn(object).spec
    name: new
  - expression: 'oldObject == null ? dyn({}) : dyn(oldObject).spec'
    name: old
  - expression: '[''class'', ''broker'', ''instanceRef'', ''externalID'', ''url''].exists(field,
      variables.new[?field] != variables.old[?field]) || variables.new.?auth.?oauth2.?tokenURL
      != variables.old.?auth.?oauth2.?tokenURL || [''caBundle'', ''caSecretRef'',
      ''insecureSkipVerify''].exists(field, variables.new.?tls[?field] != variables.old.?tls[?field])
      || oldObject != null && !dyn(oldObject).?status.?record.hasValue() && object.metadata.?annotations[?''chandler.dev/record'']
      != oldObject.metadata.?annotations[?''chandler.dev/record'']'
    name: redirected
  - expression: variables.new.?parametersFrom.orValue([]).filter(source, variables.redirected
      || !(source in variables.old.?parametersFrom.orValue([])))
    name: sources
  - expression: '[''basic'', ''bearer'', ''oauth2''].filter(field, variables.new.?auth[?field].hasValue()
      && (variables.redirected || variables.new.?auth[?field].?secretRef != variables.old.?auth[?field].?secretRef))
      .map(field, ''secrets/'' + string(variables.new.auth[field].secretRef.name))
      + [''caSecretRef'', ''clientCertSecretRef''].filter(field, variables.new.?tls[?field].hasValue()
      && (variables.redirected || variables.new.?tls[?field] != variables.old.?tls[?field]))
      .map(field, ''secrets/'' + string(variables.new.tls[field].name)) + variables.sources.map(source,
      has(source.secretKeyRef), ''secrets/'' + string(source.secretKeyRef.name)) +
      variables.sources.map(source, has(source.configMapKeyRef), ''configmaps/'' +
      string(source.configMapKeyRef.name))'
    name: named
  - expression: variables.named.transformList(i, path, variables.named.indexOf(path)
      == i, path.split('/', 2))
    name: needs
  - expression: ''' is read for you by Chandler, so you need the right to get it in
      namespace '' + request.namespace + ''. Ask an admin of the namespace'''
    name: why
---
# Source: chandler/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  annotations:
    chandler.dev/schema-revision: "2"
  labels:
    app.kubernetes.io/name: chandler
    app.kubernetes.io/version: 0.1.0
  name: verbs.chandler.dev
spec:
  failurePolicy: Fail
  matchConditions:
  - expression: '[''chandler.dev/claim'', ''chandler.dev/abandon''].exists(key, object.metadata.?annotations[?key].hasValue())'
    name: carries-a-request
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
    - apiGroups:
      - chandler.dev
      apiVersions:
      - v1
      operations:
      - UPDATE
      resources:
      - servicebindings
      - serviceinstances
      scope: Namespaced
  validations:
  - expression: '!(''claim'' in variables.asked) || authorizer.requestResource.check(''claim'').allowed()'
    messageExpression: '''you need the right to claim '' + request.resource.resource
      + '' in namespace '' + request.namespace + ''. An operator has it'''
    reason: Forbidden
  - expression: '!(''abandon'' in variables.asked) || authorizer.requestResource.check(''abandon'').allowed()'
    messageExpression: '''you need the right to abandon '' + request.resource.resource
      + '' in namespace '' + request.namespace + ''. An admin of the namespace, or
      an operator, has it'''
    reason: Forbidden
  variables:
  - expression: '[''claim'', ''abandon''].filter(verb, object.metadata.?annotations[?(''chandler.dev/''
      + verb)].orValue('''').startsWith(string(dyn(oldObject.metadata).uid)) && object.metadata.?annotations[?(''chandler.dev/''
      + verb)].orValue('''') != oldObject.metadata.?annotations[?(''chandler.dev/''
      + verb)].orValue(''''))'
    name: asked
---
# Source: chandler/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  annotations:
    chandler.dev/schema-revision: "2"
  labels:
    app.kubernetes.io/name: chandler
    app.kubernetes.io/version: 0.1.0
  name: writes.chandler.dev
spec:
  failurePolicy: Fail
  matchConditions:
  - expression: oldObject == null || object.spec != oldObject.spec
    name: changes-the-spec
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
    - apiGroups:
      - chandler.dev
      apiVersions:
      - v1
      operations:
      - CREATE
      - UPDATE
      resources:
      - servicebindings
      scope: Namespaced
  validations:
  - expression: '!variables.shapes || authorizer.group('''').resource(''secrets'').namespace(request.namespace).check(''create'').allowed()
      && authorizer.group('''').resource(''secrets'').namespace(request.namespace).name(variables.secret).check(''patch'').allowed()'
    messageExpression: '''a binding writes a Secret, so you need the rights to create
      secrets and to patch secrets/'' + variables.secret + variables.where'
    reason: Forbidden
  - expression: '!variables.shapes || !variables.new.?secret.?template.hasValue()
      || authorizer.group('''').resource(''secrets'').namespace(request.namespace).name(variables.secret).check(''get'').allowed()'
    messageExpression: '''a template reads the credentials, so you need the right
      to get secrets/'' + variables.secret + variables.where'
    reason: Forbidden
  - expression: '!(''service'' in variables.exposes) || [''create'', ''patch''].all(verb,
      authorizer.group('''').resource(''services'').namespace(request.namespace).check(verb).allowed())'
    messageExpression: '''for spec.expose.service, you need the rights to create and
      patch services'' + variables.where'
    reason: Forbidden
  - expression: '!(''ingress'' in variables.exposes) || [''create'', ''patch''].all(verb,
      authorizer.group(''networking.k8s.io'').resource(''ingresses'').namespace(request.namespace).check(verb).allowed())'
    messageExpression: '''for spec.expose.ingress, you need the rights to create and
      patch ingresses'' + variables.where'
    reason: Forbidden
  - expression: '!(''serviceMonitor'' in variables.exposes) || [''create'', ''patch''].all(verb,
      authorizer.group(''monitoring.coreos.com'').resource(''servicemonitors'').namespace(request.namespace).check(verb).allowed())'
    messageExpression: '''for spec.expose.serviceMonitor, you need the rights to create
      and patch servicemonitors'' + variables.where'
    reason: Forbidden
  - expression: '!variables.restartsAll || [''deployments'', ''statefulsets''].all(resource,
      authorizer.group(''apps'').resource(resource).namespace(request.namespace).check(''patch'').allowed())'
    messageExpression: '''for spec.restartAll, you need the right to patch all deployments
      and statefulsets'' + variables.where'
    reason: Forbidden
  - expression: '!variables.restartsAll || authorizer.group(''apps'').resource(''daemonsets'').namespace(request.namespace).check(''patch'').allowed()'
    messageExpression: '''for spec.restartAll, you need the right to patch all daemonsets''
      + variables.where'
    reason: Forbidden
  - expression: size(variables.restarts) <= 0 || authorizer.group('apps').resource(variables.restarts[0][0]).namespace(request.namespace).name(variables.restarts[0][1]).check('patch').allowed()
    messageExpression: '''to restart '' + variables.restarts[0].join(''/'') + '',
      you need the right to patch it'' + variables.where'
    reason: Forbidden
  - expression: size(variables.restarts) <= 1 || authorizer.group('apps').resource(variables.restarts[1][0]).namespace(request.namespace).name(variables.restarts[1][1]).check('patch').allowed()
    messageExpression: '''to restart '' + variables.restarts[1].join(''/'') + '',
      you need the right to patch it'' + variables.where'
    reason: Forbidden
  - expression: size(variables.restarts) <= 2 || authorizer.group('apps').resource(variables.restarts[2][0]).namespace(request.namespace).name(variables.restarts[2][1]).check('patch').allowed()
    messageExpression: '''to restart '' + variables.restarts[2].join(''/'') + '',
      you need the right to patch it'' + variables.where'
    reason: Forbidden
  - expression: size(variables.restarts) <= 3 || authorizer.group('apps').resource(variables.restarts[3][0]).namespace(request.namespace).name(variables.restarts[3][1]).check('patch').allowed()
    messageExpression: '''to restart '' + variables.restarts[3].join(''/'') + '',
      you need the right to patch it'' + variables.where'
    reason: Forbidden
  - expression: size(variables.restarts) <= 4 || authorizer.group('apps').resource(variables.restarts[4][0]).namespace(request.namespace).name(variables.restarts[4][1]).check('patch').allowed()
    messageExpression: '''to restart '' + variables.restarts[4].join(''/'') + '',
      you need the right to patch it'' + variables.where'
    reason: Forbidden
  - expression: size(variables.restarts) <= 5 || authorizer.group('apps').resource(variables.restarts[5][0]).namespace(request.namespace).name(variables.restarts[5][1]).check('patch').allowed()
    messageExpression: '''to restart '' + variables.restarts[5].join(''/'') + '',
      you need the right to patch it'' + variables.where'
    reason: Forbidden
  - expression: size(variables.restarts) <= 6 || authorizer.group('apps').resource(variables.restarts[6][0]).namespace(request.namespace).name(variables.restarts[6][1]).check('patch').allowed()
    messageExpression: '''to restart '' + variables.restarts[6].join(''/'') + '',
      you need the right to patch it'' + variables.where'
    reason: Forbidden
  - expression: size(variables.restarts) <= 7 || authorizer.group('apps').resource(variables.restarts[7][0]).namespace(request.namespace).name(variables.restarts[7][1]).check('patch').allowed()
    messageExpression: '''to restart '' + variables.restarts[7].join(''/'') + '',
      you need the right to patch it'' + variables.where'
    reason: Forbidden
  - expression: '!variables.restarts.exists(i, restart, i >= 8 && restart[0] == ''deployments'')
      || authorizer.group(''apps'').resource(''deployments'').namespace(request.namespace).check(''patch'').allowed()'
    messageExpression: '''to name more than 8 workloads in one change, you need the
      right to patch all deployments'' + variables.where'
    reason: Forbidden
  - expression: '!variables.restarts.exists(i, restart, i >= 8 && restart[0] == ''statefulsets'')
      || authorizer.group(''apps'').resource(''statefulsets'').namespace(request.namespace).check(''patch'').allowed()'
    messageExpression: '''to name more than 8 workloads in one change, you need the
      right to patch all statefulsets'' + variables.where'
    reason: Forbidden
  - expression: '!variables.restarts.exists(i, restart, i >= 8 && restart[0] == ''daemonsets'')
      || authorizer.group(''apps'').resource(''daemonsets'').namespace(request.namespace).check(''patch'').allowed()'
    messageExpression: '''to name more than 8 workloads in one change, you need the
      right to patch all daemonsets'' + variables.where'
    reason: Forbidden
  variables:
  - expression: dyn(object).spec
    name: new
  - expression: 'oldObject == null ? dyn({}) : dyn(oldObject).spec'
    name: old
  - expression: '[''secret'', ''instanceRef''].exists(field, variables.new[?field]
      != variables.old[?field])'
    name: shapes
  - expression: 'variables.new.?secret.?name.orValue('''') == '''' ? string(object.metadata.name)
      : string(variables.new.secret.name)'
    name: secret
  - expression: variables.new.?restart.orValue([]).map(workload, !(workload in variables.old.?restart.orValue([])),
      [string(workload.kind).lowerAscii() + 's', string(workload.name)])
    name: restarts
  - expression: variables.new.?restartAll.orValue(false) && (!variables.old.?restartAll.orValue(false)
      || variables.new.?secret.?name != variables.old.?secret.?name)
    name: restartsAll
  - expression: '[''service'', ''ingress'', ''serviceMonitor''].filter(part, variables.new.?expose[?part].hasValue()
      && variables.new.?expose[?part] != variables.old.?expose[?part])'
    name: exposes
  - expression: ''' in namespace '' + request.namespace + ''. Ask an admin of the
      namespace'''
    name: where
---
# Source: chandler/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    chandler.dev/schema-revision: "1"
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    app.kubernetes.io/name: chandler
    app.kubernetes.io/version: 0.1.0
    chandler.dev/uninstall: keep
  name: deletion-protection.chandler.dev
spec:
  policyName: deletion-protection.chandler.dev
  validationActions:
  - Deny
---
# Source: chandler/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  annotations:
    chandler.dev/schema-revision: "1"
  labels:
    app.kubernetes.io/name: chandler
    app.kubernetes.io/version: 0.1.0
  name: reads.chandler.dev
spec:
  policyName: reads.chandler.dev
  validationActions:
  - Deny
---
# Source: chandler/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  annotations:
    chandler.dev/schema-revision: "1"
  labels:
    app.kubernetes.io/name: chandler
    app.kubernetes.io/version: 0.1.0
  name: verbs.chandler.dev
spec:
  policyName: verbs.chandler.dev
  validationActions:
  - Deny
---
# Source: chandler/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  annotations:
    chandler.dev/schema-revision: "1"
  labels:
    app.kubernetes.io/name: chandler
    app.kubernetes.io/version: 0.1.0
  name: writes.chandler.dev
spec:
  policyName: writes.chandler.dev
  validationActions:
  - Deny
