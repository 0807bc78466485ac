package install

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/yaml"
)

var (
	crdResource = apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions")
	resources   = map[string]schema.GroupVersionResource{
		"CustomResourceDefinition":         crdResource,
		"ClusterRole":                      rbacv1.SchemeGroupVersion.WithResource("clusterroles"),
		"MutatingAdmissionPolicy":          admissionv1.SchemeGroupVersion.WithResource("mutatingadmissionpolicies"),
		"MutatingAdmissionPolicyBinding":   admissionv1.SchemeGroupVersion.WithResource("mutatingadmissionpolicybindings"),
		"ValidatingAdmissionPolicy":        admissionv1.SchemeGroupVersion.WithResource("validatingadmissionpolicies"),
		"ValidatingAdmissionPolicyBinding": admissionv1.SchemeGroupVersion.WithResource("validatingadmissionpolicybindings"),
	}
)

// A manifest is an object, in the form in which the API server would return it.
type manifest struct {
	*unstructured.Unstructured
	resource schema.GroupVersionResource
}

// load reads every document of every file in an embedded folder.
func load(files fs.FS) ([]manifest, error) {
	scheme := runtime.NewScheme()
	if err := errors.Join(apiextensionsv1.AddToScheme(scheme), admissionv1.AddToScheme(scheme), rbacv1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	var manifests []manifest
	err := fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(files, name)
		if err != nil {
			return err
		}
		documents := yaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(content)))
		for {
			document, err := documents.Read()
			if errors.Is(err, io.EOF) {
				return nil
			}
			if err != nil {
				return fmt.Errorf("read embedded %s: %w", name, err)
			}
			m, err := decode(scheme, document)
			if err != nil {
				return fmt.Errorf("read embedded %s: %w", name, err)
			}
			manifests = append(manifests, m)
		}
	})
	return manifests, err
}

// decode converts through the Go type, which rejects unknown fields, drops empty ones and applies a CRD's defaults.
func decode(scheme *runtime.Scheme, document []byte) (manifest, error) {
	typed, kind, err := serializer.NewCodecFactory(scheme, serializer.EnableStrict).UniversalDeserializer().Decode(document, nil, nil)
	if err != nil {
		return manifest{}, err
	}
	resource, ok := resources[kind.Kind]
	if !ok {
		return manifest{}, fmt.Errorf("cannot install a %s", kind.Kind)
	}
	scheme.Default(typed)
	// JSON, unlike the direct converter, turns a whole float into an integer, as in the server's reply.
	encoded, err := json.Marshal(typed)
	if err != nil {
		return manifest{}, err
	}
	object := new(unstructured.Unstructured)
	if err := object.UnmarshalJSON(encoded); err != nil {
		return manifest{}, err
	}
	delete(object.Object, "status")
	return manifest{object, resource}, nil
}
