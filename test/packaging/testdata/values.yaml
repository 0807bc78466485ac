image: {repository: "registry.example.com:5000/chandler", tag: 1.2.3, pullSecrets: [registry]}
logLevel: debug
operators: [{kind: User, name: platform}]
proxy: {https: "http://proxy.example.com:3128", noProxy: [.example.org]}
extraCA:
  pem: |
    -----BEGIN CERTIFICATE-----
    AAAA
    -----END CERTIFICATE-----
nodeSelector: {pool: system}
tolerations: [{key: system, operator: Exists}]
podLabels: {team: platform}
extraEnv: [{name: TZ, value: UTC}]
