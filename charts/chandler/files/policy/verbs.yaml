# Claiming and abandoning each need a verb of their own. A request counts only if it names the object's uid, which a new
# object cannot know. A request to abandon a single id is the uid, a slash and that id.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: verbs.chandler.dev
  annotations:
    chandler.dev/schema-revision: "2"
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
    - apiGroups: [chandler.dev]
      apiVersions: [v1]
      resources: [servicebindings, serviceinstances]
      operations: [UPDATE]
      scope: Namespaced
  matchConditions:
  - name: carries-a-request
    expression: "['chandler.dev/claim', 'chandler.dev/abandon'].exists(key, object.metadata.?annotations[?key].hasValue())"
  variables:
  - name: asked
    expression: >-
      ['claim', 'abandon'].filter(verb,
      object.metadata.?annotations[?('chandler.dev/' + verb)].orValue('').startsWith(string(dyn(oldObject.metadata).uid)) &&
      object.metadata.?annotations[?('chandler.dev/' + verb)].orValue('') != oldObject.metadata.?annotations[?('chandler.dev/' + verb)].orValue(''))
  validations:
  - expression: >-
      !('claim' in variables.asked) || authorizer.requestResource.check('claim').allowed()
    reason: Forbidden
    messageExpression: >-
      'you need the right to claim ' + request.resource.resource + ' in namespace ' + request.namespace + '. An operator has it'
  - expression: >-
      !('abandon' in variables.asked) || authorizer.requestResource.check('abandon').allowed()
    reason: Forbidden
    messageExpression: >-
      'you need the right to abandon ' + request.resource.resource + ' in namespace ' + request.namespace + '. An admin of the namespace, or an operator, has it'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: verbs.chandler.dev
  annotations:
    chandler.dev/schema-revision: "1"
spec:
  policyName: verbs.chandler.dev
  validationActions: [Deny]
