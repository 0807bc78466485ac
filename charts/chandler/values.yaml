image:
  # No image is published. Push one to your registry with `make image PUSH=...`, and name it here.
  repository: chandler
  # The default is the chart's appVersion. A digest wins over the tag.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
  # Names of Secrets in the release's namespace.
  pullSecrets: []

# One replica works, and the others stand by.
replicas: 2
# More Deployments, each for the brokers labelled chandler.dev/shard=NAME. The main one serves all other brokers.
shards: []

# Holds the brokers that serve the whole cluster, and the receipts. It outlives the release.
globalNamespace: chandler-catalog
createGlobalNamespace: true
# Identifies the cluster in records and to brokers. The default is the uid of kube-system.
clusterID: ""
# CIDRs that tenants' own brokers may be in. With none, private brokers are off.
privateBrokerNetworks: []
logLevel: info

# RBAC subjects that get the operator's roles, such as {kind: Group, name: platform}.
operators: []
# RBAC subjects that may read the classes and plans in the global namespace. Write [] for nobody.
# On GKE, system:authenticated is anyone with a Google account, so name your own groups there.
catalogReaders:
- {kind: Group, name: "system:authenticated"}

# For calls to brokers. The API server and the cluster's Services are always reached directly.
proxy:
  http: ""
  https: ""
  noProxy: []

# Certificates to trust besides the public roots: PEM text, or a ConfigMap in the release's namespace.
extraCA:
  pem: ""
  configMap: ""

monitoring:
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
  prometheusRule:
    enabled: false
    labels: {}
  # A ConfigMap for Grafana's sidecar.
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"

# The PostgreSQL broker; see docs/install.md. Its pods share the image, labels, annotations and placement of the controller's.
postgres:
  enabled: false
  # A Secret in the release's namespace with the key dsn. Its other keys are files in /etc/chandler/server, as for sslrootcert.
  dsnSecret: ""
  # The broker's configuration file: plans, and the address that applications use. See docs/postgres.md.
  config: {}
  stateDatabase: chandler_broker
  replicas: 2
  # Helm makes a login and a certificate, unless these name Secrets. Name both with Argo CD or helm template, which would make
  # new ones each time. The login (username, password) must be in the release's namespace and in the global one.
  loginSecret: ""
  # In the release's namespace (tls.crt, tls.key), for chandler-postgres.NAMESPACE.svc. caBundle is its issuer's PEM certificate.
  tlsSecret: ""
  caBundle: ""
  # Creates the ServiceBroker postgres, with these offers.
  register: true
  offers: []
  resources:
    requests:
      cpu: 20m
      memory: 64Mi
    limits:
      memory: 256Mi

# More PostgreSQL brokers, for other servers, by name. An entry takes the same values as postgres, and inherits only its replicas
# and resources. For example, {previews: {dsnSecret: previews-admin}} offers the class postgresql-previews.
postgresBrokers: {}

resources:
  requests:
    cpu: 100m
    memory: 128Mi
  limits:
    memory: 512Mi

podDisruptionBudget:
  enabled: true
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
podLabels: {}
podAnnotations: {}
extraArgs: []
extraEnv: []
