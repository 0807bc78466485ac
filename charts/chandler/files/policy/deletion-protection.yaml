# Defaults are spelled out, so that the installer can tell that the cluster's copy is the same.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: deletion-protection.chandler.dev
  annotations:
    chandler.dev/schema-revision: "1"
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
    - apiGroups: [chandler.dev]
      apiVersions: [v1]
      resources: [serviceinstances]
      operations: [DELETE]
      scope: Namespaced
  validations:
  # A refusal in a terminating namespace would hold that namespace for ever.
  - expression: >-
      !oldObject.?spec.?deletionProtection.orValue(false) || has(namespaceObject.metadata.deletionTimestamp)
    reason: Forbidden
    messageExpression: >-
      'the instance has spec.deletionProtection set. To delete it, first run: kubectl patch serviceinstances.chandler.dev '
      + oldObject.metadata.name + ' --namespace ' + oldObject.metadata.namespace
      + ' --type merge --patch \'{"spec":{"deletionProtection":false}}\''
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: deletion-protection.chandler.dev
  annotations:
    chandler.dev/schema-revision: "1"
spec:
  policyName: deletion-protection.chandler.dev
  validationActions: [Deny]
