---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    chandler.dev/schema-revision: "3"
    controller-gen.kubebuilder.io/version: v0.23.0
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
