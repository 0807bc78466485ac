# What a team applies: a NATS account, and a user of it.
# The user's credentials arrive in the Secret "events".
apiVersion: v1
kind: Namespace
metadata:
  name: shop
---
apiVersion: chandler.dev/v1
kind: ServiceInstance
metadata:
  name: events
  namespace: shop
spec:
  class: nats
  plan: small
  parameters:
    maxStreams: 2
---
apiVersion: chandler.dev/v1
kind: ServiceBinding
metadata:
  name: events
  namespace: shop
spec:
  instanceRef:
    name: events
