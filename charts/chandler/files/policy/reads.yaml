# A user who makes the controller read a Secret or a ConfigMap, or send one somewhere new, must be able to read it. An
# expression may check only two rights and a message none, so each index of the list has a rule of its own.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: reads.chandler.dev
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
      resources: [servicebindings, servicebrokers, serviceinstances]
      operations: [CREATE, UPDATE]
      scope: Namespaced
  matchConditions:
  - name: names-a-source
    expression: request.resource.resource == 'servicebrokers' || dyn(object).spec.?parametersFrom.hasValue()
  variables:
  - name: new
    expression: dyn(object).spec
  - name: old
    expression: "oldObject == null ? dyn({}) : dyn(oldObject).spec"
  # Until the status holds a copy of the record, the annotation says which broker is called.
  - name: redirected
    expression: >-
      ['class', 'broker', 'instanceRef', 'externalID', 'url'].exists(field, variables.new[?field] != variables.old[?field]) ||
      variables.new.?auth.?oauth2.?tokenURL != variables.old.?auth.?oauth2.?tokenURL ||
      ['caBundle', 'caSecretRef', 'insecureSkipVerify'].exists(field, variables.new.?tls[?field] != variables.old.?tls[?field]) ||
      oldObject != null && !dyn(oldObject).?status.?record.hasValue() &&
      object.metadata.?annotations[?'chandler.dev/record'] != oldObject.metadata.?annotations[?'chandler.dev/record']
  - name: sources
    expression: >-
      variables.new.?parametersFrom.orValue([]).filter(source, variables.redirected || !(source in variables.old.?parametersFrom.orValue([])))
  - name: named
    expression: >-
      ['basic', 'bearer', 'oauth2'].filter(field, variables.new.?auth[?field].hasValue() &&
      (variables.redirected || variables.new.?auth[?field].?secretRef != variables.old.?auth[?field].?secretRef))
      .map(field, 'secrets/' + string(variables.new.auth[field].secretRef.name)) +
      ['caSecretRef', 'clientCertSecretRef'].filter(field, variables.new.?tls[?field].hasValue() &&
      (variables.redirected || variables.new.?tls[?field] != variables.old.?tls[?field]))
      .map(field, 'secrets/' + string(variables.new.tls[field].name)) +
      variables.sources.map(source, has(source.secretKeyRef), 'secrets/' + string(source.secretKeyRef.name)) +
      variables.sources.map(source, has(source.configMapKeyRef), 'configmaps/' + string(source.configMapKeyRef.name))
  # Each is a resource and a name.
  - name: needs
    expression: variables.named.transformList(i, path, variables.named.indexOf(path) == i, path.split('/', 2))
  - name: why
    expression: >-
      ' is read for you by Chandler, so you need the right to get it in namespace ' + request.namespace + '. Ask an admin of the namespace'
  validations:
  - expression: >-
      size(variables.needs) <= 0 ||
      authorizer.group('').resource(variables.needs[0][0]).namespace(request.namespace).name(variables.needs[0][1]).check('get').allowed()
    reason: Forbidden
    messageExpression: >-
      variables.needs[0].join('/') + variables.why
  - expression: >-
      size(variables.needs) <= 1 ||
      authorizer.group('').resource(variables.needs[1][0]).namespace(request.namespace).name(variables.needs[1][1]).check('get').allowed()
    reason: Forbidden
    messageExpression: >-
      variables.needs[1].join('/') + variables.why
  - expression: >-
      size(variables.needs) <= 2 ||
      authorizer.group('').resource(variables.needs[2][0]).namespace(request.namespace).name(variables.needs[2][1]).check('get').allowed()
    reason: Forbidden
    messageExpression: >-
      variables.needs[2].join('/') + variables.why
  - expression: >-
      size(variables.needs) <= 3 ||
      authorizer.group('').resource(variables.needs[3][0]).namespace(request.namespace).name(variables.needs[3][1]).check('get').allowed()
    reason: Forbidden
    messageExpression: >-
      variables.needs[3].join('/') + variables.why
  - expression: >-
      size(variables.needs) <= 4 ||
      authorizer.group('').resource(variables.needs[4][0]).namespace(request.namespace).name(variables.needs[4][1]).check('get').allowed()
    reason: Forbidden
    messageExpression: >-
      variables.needs[4].join('/') + variables.why
  - expression: >-
      size(variables.needs) <= 5 ||
      authorizer.group('').resource(variables.needs[5][0]).namespace(request.namespace).name(variables.needs[5][1]).check('get').allowed()
    reason: Forbidden
    messageExpression: >-
      variables.needs[5].join('/') + variables.why
  - expression: >-
      size(variables.needs) <= 6 ||
      authorizer.group('').resource(variables.needs[6][0]).namespace(request.namespace).name(variables.needs[6][1]).check('get').allowed()
    reason: Forbidden
    messageExpression: >-
      variables.needs[6].join('/') + variables.why
  - expression: >-
      size(variables.needs) <= 7 ||
      authorizer.group('').resource(variables.needs[7][0]).namespace(request.namespace).name(variables.needs[7][1]).check('get').allowed()
    reason: Forbidden
    messageExpression: >-
      variables.needs[7].join('/') + variables.why
  - expression: >-
      ['secrets', 'configmaps'].all(resource, !variables.needs.exists(i, need, i >= 8 && need[0] == resource) ||
      authorizer.group('').resource(resource).namespace(request.namespace).check('get').allowed())
    reason: Forbidden
    messageExpression: >-
      'to name more than 8 Secrets and ConfigMaps in one change, you need the right to get all secrets, or all configmaps, in namespace '
      + request.namespace + '. Or add them 8 at a time'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: reads.chandler.dev
  annotations:
    chandler.dev/schema-revision: "1"
spec:
  policyName: reads.chandler.dev
  validationActions: [Deny]
