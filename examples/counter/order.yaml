apiVersion: chandler.dev/v1
kind: ServiceBroker
metadata: {name: counter, namespace: chandler-catalog}
spec: {provider: counter}
---
apiVersion: chandler.dev/v1
kind: ServiceInstance
metadata: {name: tickets, namespace: default}
spec: {class: counter, plan: basic, parameters: {start: 100}}
---
apiVersion: chandler.dev/v1
kind: ServiceBinding
metadata: {name: tickets, namespace: default}
spec:
  instanceRef: {name: tickets}
