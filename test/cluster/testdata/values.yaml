postgres:
  enabled: true
  dsnSecret: postgres-admin
  config:
    plans:
    - {name: small, connectionLimit: 20}
    - {name: expiring, connectionLimit: 20, bindingLifetime: 75s}
