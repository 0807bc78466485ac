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
