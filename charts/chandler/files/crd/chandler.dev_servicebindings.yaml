---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    chandler.dev/schema-revision: "2"
    controller-gen.kubebuilder.io/version: v0.23.0
  labels:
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
