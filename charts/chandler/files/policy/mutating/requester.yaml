# Records in an annotation who last changed the spec or asked for a rotation, and undoes any other change to it. Its form is:
#
#   1 FIRST LAST GENERATION USER
#
# 1 is the format's version. Requests are numbered, and USER, a JSON object, made all from FIRST to LAST.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: requester.chandler.dev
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
      resources: [servicebindings, serviceinstances]
      operations: [CREATE, UPDATE]
      scope: Namespaced
  reinvocationPolicy: IfNeeded
  matchConditions:
  - name: asks-or-touches-the-stamp
    expression: >-
      oldObject == null || object.?spec != oldObject.?spec || ['chandler.dev/requester', 'chandler.dev/rotate'].exists(key,
      object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key])
  variables:
  - name: old
    expression: "oldObject == null ? '' : string(oldObject.metadata.?annotations[?'chandler.dev/requester'].orValue(''))"
  - name: fields
    expression: "(variables.old.matches('^1( [0-9]{1,15}){3} ') ? variables.old : '1 0 0 0 {}').split(' ', 5)"
  - name: generation
    expression: "oldObject == null ? 0 : int(oldObject.metadata.generation)"
  - name: edits
    expression: oldObject == null || object.?spec != oldObject.?spec
  - name: asks
    expression: >-
      variables.edits || object.metadata.?annotations[?'chandler.dev/rotate'] != oldObject.metadata.?annotations[?'chandler.dev/rotate']
  - name: who
    expression: >-
      '{"username":' + strings.quote(request.userInfo.?username.orValue('')) + ',"uid":' + strings.quote(request.userInfo.?uid.orValue('')) + ','
  - name: user
    expression: >-
      variables.who + '"groups":[' + request.userInfo.?groups.orValue([]).map(group, strings.quote(group)).join(',') + '],"extra":{' +
      request.userInfo.?extra.orValue({}).transformList(key, values,
      strings.quote(key) + ':[' + values.map(value, strings.quote(value)).join(',') + ']').join(',') + '}}'
  # Whoever restores an object did not ask for what it holds. A long header would make brokers refuse the call.
  - name: nobody
    expression: oldObject == null && object.?metadata.?annotations[?'chandler.dev/record'].hasValue() || size(bytes(variables.user)) > 4096
  - name: last
    expression: string(int(variables.fields[2]) + 1)
  - name: first
    expression: >-
      variables.fields[4].startsWith(variables.who) && int(variables.fields[3]) == variables.generation ? variables.fields[1] : variables.last
  - name: stamp
    expression: >-
      !variables.asks ? variables.old :
      ['1', variables.first, variables.last, string(variables.generation + (variables.edits ? 1 : 0)), variables.nobody ? '{}' : variables.user].join(' ')
  mutations:
  - patchType: JSONPatch
    jsonPatch:
      expression: >-
        variables.stamp == '' ? [JSONPatch{op: 'remove', path: '/metadata/annotations/chandler.dev~1requester'}] :
        has(object.metadata.annotations) ? [JSONPatch{op: 'add', path: '/metadata/annotations/chandler.dev~1requester', value: variables.stamp}] :
        [JSONPatch{op: 'add', path: '/metadata/annotations', value: {'chandler.dev/requester': variables.stamp}}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: requester.chandler.dev
  annotations:
    chandler.dev/schema-revision: "1"
spec:
  policyName: requester.chandler.dev
