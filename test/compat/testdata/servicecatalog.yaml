# What Service Catalog leaves once its controller is stopped. The test fills in the words that start with a dollar sign.
apiVersion: servicecatalog.k8s.io/v1beta1
kind: ClusterServiceBroker
metadata: {name: $BROKER, finalizers: [kubernetes-incubator/service-catalog]}
spec:
  url: $URL
  authInfo: {basic: {secretRef: {namespace: $NAMESPACE, name: login}}}
status:
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: servicecatalog.k8s.io/v1beta1
kind: ClusterServiceClass
metadata: {name: $BROKER-id}
spec: {externalID: $BROKER-id, externalName: $BROKER, clusterServiceBrokerName: $BROKER}
---
apiVersion: servicecatalog.k8s.io/v1beta1
kind: ClusterServicePlan
metadata: {name: $BROKER-small-id}
spec: {externalID: $BROKER-small-id, externalName: small, clusterServiceBrokerName: $BROKER}
---
apiVersion: servicecatalog.k8s.io/v1beta1
kind: ServiceInstance
metadata: {name: db, namespace: $NAMESPACE, finalizers: [kubernetes-incubator/service-catalog]}
spec:
  externalID: migrated-instance
  clusterServiceClassExternalName: $BROKER
  clusterServiceClassRef: {name: $BROKER-id}
  clusterServicePlanRef: {name: $BROKER-small-id}
  parameters: {size: 10}
status:
  conditions: [{type: Ready, status: "True"}]
  provisionStatus: Provisioned
  deprovisionStatus: Required
  externalProperties: {clusterServicePlanExternalID: $BROKER-small-id, clusterServicePlanExternalName: small, parameters: {size: 10}}
---
apiVersion: servicecatalog.k8s.io/v1beta1
kind: ServiceBinding
metadata: {name: app, namespace: $NAMESPACE, finalizers: [kubernetes-incubator/service-catalog]}
spec:
  externalID: migrated-binding
  instanceRef: {name: db}
  secretName: app-secret
  secretTransforms: [{renameKey: {from: password, to: pass}}]
status:
  conditions: [{type: Ready, status: "True"}]
  unbindStatus: Required
