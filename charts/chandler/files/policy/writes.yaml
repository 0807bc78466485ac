# A user who makes the controller write something for a binding must be able to write it. An expression may check only two
# rights and a message none, so each index of a list has a rule of its own.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: writes.chandler.dev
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
      resources: [servicebindings]
      operations: [CREATE, UPDATE]
      scope: Namespaced
  matchConditions:
  - name: changes-the-spec
    expression: oldObject == null || object.spec != oldObject.spec
  variables:
  - name: new
    expression: dyn(object).spec
  - name: old
    expression: "oldObject == null ? dyn({}) : dyn(oldObject).spec"
  - name: shapes
    expression: "['secret', 'instanceRef'].exists(field, variables.new[?field] != variables.old[?field])"
  - name: secret
    expression: >-
      variables.new.?secret.?name.orValue('') == '' ? string(object.metadata.name) : string(variables.new.secret.name)
  # Each is a resource and a name.
  - name: restarts
    expression: >-
      variables.new.?restart.orValue([]).map(workload, !(workload in variables.old.?restart.orValue([])),
      [string(workload.kind).lowerAscii() + 's', string(workload.name)])
  # Another Secret has other users.
  - name: restartsAll
    expression: >-
      variables.new.?restartAll.orValue(false) &&
      (!variables.old.?restartAll.orValue(false) || variables.new.?secret.?name != variables.old.?secret.?name)
  - name: exposes
    expression: >-
      ['service', 'ingress', 'serviceMonitor'].filter(part,
      variables.new.?expose[?part].hasValue() && variables.new.?expose[?part] != variables.old.?expose[?part])
  - name: where
    expression: "' in namespace ' + request.namespace + '. Ask an admin of the namespace'"
  validations:
  - expression: >-
      !variables.shapes || authorizer.group('').resource('secrets').namespace(request.namespace).check('create').allowed() &&
      authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.secret).check('patch').allowed()
    reason: Forbidden
    messageExpression: >-
      'a binding writes a Secret, so you need the rights to create secrets and to patch secrets/' + variables.secret + variables.where
  # A template's error shows in the status, and so can reveal the credentials.
  - expression: >-
      !variables.shapes || !variables.new.?secret.?template.hasValue() ||
      authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.secret).check('get').allowed()
    reason: Forbidden
    messageExpression: >-
      'a template reads the credentials, so you need the right to get secrets/' + variables.secret + variables.where
  - expression: >-
      !('service' in variables.exposes) ||
      ['create', 'patch'].all(verb, authorizer.group('').resource('services').namespace(request.namespace).check(verb).allowed())
    reason: Forbidden
    messageExpression: >-
      'for spec.expose.service, you need the rights to create and patch services' + variables.where
  - expression: >-
      !('ingress' in variables.exposes) ||
      ['create', 'patch'].all(verb, authorizer.group('networking.k8s.io').resource('ingresses').namespace(request.namespace).check(verb).allowed())
    reason: Forbidden
    messageExpression: >-
      'for spec.expose.ingress, you need the rights to create and patch ingresses' + variables.where
  - expression: >-
      !('serviceMonitor' in variables.exposes) ||
      ['create', 'patch'].all(verb, authorizer.group('monitoring.coreos.com').resource('servicemonitors').namespace(request.namespace).check(verb).allowed())
    reason: Forbidden
    messageExpression: >-
      'for spec.expose.serviceMonitor, you need the rights to create and patch servicemonitors' + variables.where
  - expression: >-
      !variables.restartsAll ||
      ['deployments', 'statefulsets'].all(resource, authorizer.group('apps').resource(resource).namespace(request.namespace).check('patch').allowed())
    reason: Forbidden
    messageExpression: >-
      'for spec.restartAll, you need the right to patch all deployments and statefulsets' + variables.where
  - expression: >-
      !variables.restartsAll || authorizer.group('apps').resource('daemonsets').namespace(request.namespace).check('patch').allowed()
    reason: Forbidden
    messageExpression: >-
      'for spec.restartAll, you need the right to patch all daemonsets' + variables.where
  - expression: >-
      size(variables.restarts) <= 0 ||
      authorizer.group('apps').resource(variables.restarts[0][0]).namespace(request.namespace).name(variables.restarts[0][1]).check('patch').allowed()
    reason: Forbidden
    messageExpression: >-
      'to restart ' + variables.restarts[0].join('/') + ', you need the right to patch it' + variables.where
  - expression: >-
      size(variables.restarts) <= 1 ||
      authorizer.group('apps').resource(variables.restarts[1][0]).namespace(request.namespace).name(variables.restarts[1][1]).check('patch').allowed()
    reason: Forbidden
    messageExpression: >-
      'to restart ' + variables.restarts[1].join('/') + ', you need the right to patch it' + variables.where
  - expression: >-
      size(variables.restarts) <= 2 ||
      authorizer.group('apps').resource(variables.restarts[2][0]).namespace(request.namespace).name(variables.restarts[2][1]).check('patch').allowed()
    reason: Forbidden
    messageExpression: >-
      'to restart ' + variables.restarts[2].join('/') + ', you need the right to patch it' + variables.where
  - expression: >-
      size(variables.restarts) <= 3 ||
      authorizer.group('apps').resource(variables.restarts[3][0]).namespace(request.namespace).name(variables.restarts[3][1]).check('patch').allowed()
    reason: Forbidden
    messageExpression: >-
      'to restart ' + variables.restarts[3].join('/') + ', you need the right to patch it' + variables.where
  - expression: >-
      size(variables.restarts) <= 4 ||
      authorizer.group('apps').resource(variables.restarts[4][0]).namespace(request.namespace).name(variables.restarts[4][1]).check('patch').allowed()
    reason: Forbidden
    messageExpression: >-
      'to restart ' + variables.restarts[4].join('/') + ', you need the right to patch it' + variables.where
  - expression: >-
      size(variables.restarts) <= 5 ||
      authorizer.group('apps').resource(variables.restarts[5][0]).namespace(request.namespace).name(variables.restarts[5][1]).check('patch').allowed()
    reason: Forbidden
    messageExpression: >-
      'to restart ' + variables.restarts[5].join('/') + ', you need the right to patch it' + variables.where
  - expression: >-
      size(variables.restarts) <= 6 ||
      authorizer.group('apps').resource(variables.restarts[6][0]).namespace(request.namespace).name(variables.restarts[6][1]).check('patch').allowed()
    reason: Forbidden
    messageExpression: >-
      'to restart ' + variables.restarts[6].join('/') + ', you need the right to patch it' + variables.where
  - expression: >-
      size(variables.restarts) <= 7 ||
      authorizer.group('apps').resource(variables.restarts[7][0]).namespace(request.namespace).name(variables.restarts[7][1]).check('patch').allowed()
    reason: Forbidden
    messageExpression: >-
      'to restart ' + variables.restarts[7].join('/') + ', you need the right to patch it' + variables.where
  - expression: >-
      !variables.restarts.exists(i, restart, i >= 8 && restart[0] == 'deployments') ||
      authorizer.group('apps').resource('deployments').namespace(request.namespace).check('patch').allowed()
    reason: Forbidden
    messageExpression: >-
      'to name more than 8 workloads in one change, you need the right to patch all deployments' + variables.where
  - expression: >-
      !variables.restarts.exists(i, restart, i >= 8 && restart[0] == 'statefulsets') ||
      authorizer.group('apps').resource('statefulsets').namespace(request.namespace).check('patch').allowed()
    reason: Forbidden
    messageExpression: >-
      'to name more than 8 workloads in one change, you need the right to patch all statefulsets' + variables.where
  - expression: >-
      !variables.restarts.exists(i, restart, i >= 8 && restart[0] == 'daemonsets') ||
      authorizer.group('apps').resource('daemonsets').namespace(request.namespace).check('patch').allowed()
    reason: Forbidden
    messageExpression: >-
      'to name more than 8 workloads in one change, you need the right to patch all daemonsets' + variables.where
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: writes.chandler.dev
  annotations:
    chandler.dev/schema-revision: "1"
spec:
  policyName: writes.chandler.dev
  validationActions: [Deny]
