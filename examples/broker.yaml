# What an operator applies: a broker for the whole cluster, and its login.
# The controller creates the namespace chandler-catalog when it starts.
# To serve this broker beside a controller on the same machine:
#
#   go run ./examples/nats/cmd/nats-broker
apiVersion: v1
kind: Secret
metadata:
  name: nats-login
  namespace: chandler-catalog
stringData:
  username: chandler
  password: example-only
---
apiVersion: chandler.dev/v1
kind: ServiceBroker
metadata:
  name: nats
  namespace: chandler-catalog
spec:
  url: http://127.0.0.1:8642
  auth:
    basic:
      secretRef:
        name: nats-login
