# Values that an operator wrote for the first release. Every later chart must take them as they are.
image: {repository: "registry.example.com:5000/chandler", tag: 1.2.3, pullSecrets: [registry]}
replicas: 3
logLevel: debug
privateBrokerNetworks: [127.0.0.0/8]
operators: [{kind: Group, name: platform}]
monitoring:
  dashboard: {enabled: true}
postgres:
  enabled: true
  dsnSecret: server
  # No pod runs in the test's cluster, so nothing would answer at the Service's address.
  register: false
  config:
    plans: [{name: small, connectionLimit: 20}]
resources:
  limits: {memory: 1Gi}
nodeSelector: {pool: system}
tolerations: [{key: system, operator: Exists}]
podLabels: {team: platform}
podAnnotations: {owner: platform}
extraEnv: [{name: TZ, value: UTC}]
