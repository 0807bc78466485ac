package workload

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	v1 "github.com/chandler-catalog/chandler/api/v1"
)

func TestEveryWayInWhichAPodReadsASecretIsFound(t *testing.T) {
	var pod corev1.PodSpec
	if err := yaml.UnmarshalStrict([]byte(`
imagePullSecrets: [{name: pull}]
initContainers:
- envFrom: [{secretRef: {name: init}}, {configMapRef: {name: settings}}]
  volumeMounts: [{name: both, mountPath: /a}]
containers:
- env:
  - {name: A, value: a}
  - {name: B, valueFrom: {secretKeyRef: {name: key, key: b}}}
  - {name: C, valueFrom: {secretKeyRef: {name: both, key: c}}}
  volumeMounts:
  - {name: both, mountPath: /a}
  - {name: files, mountPath: /b}
  - {name: projected, mountPath: /c}
  - {name: one, mountPath: /d}
  - {name: one, mountPath: /e, subPath: password}
  - {name: expression, mountPath: /f, subPathExpr: $(A)}
volumes:
- {name: both, secret: {secretName: both}}
- {name: files, secret: {secretName: files}}
- {name: projected, projected: {sources: [{configMap: {name: settings}}, {secret: {name: projected}}]}}
- {name: one, secret: {secretName: one}}
- {name: expression, secret: {secretName: expression}}
- {name: unmounted, secret: {secretName: unmounted}}
`), &pod); err != nil {
		t.Fatal(err)
	}
	want := map[string]v1.SecretUse{
		"init": v1.SecretUseEnvironment, "key": v1.SecretUseEnvironment, "both": v1.SecretUseEnvironment,
		"files": v1.SecretUseFiles, "projected": v1.SecretUseFiles, "one": v1.SecretUseSubPath, "expression": v1.SecretUseSubPath,
	}
	if diff := cmp.Diff(want, secretsOf(pod)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
