package migrate

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"
)

// backupLabel groups a backup's objects, so that kubectl can restore one group at a time.
const backupLabel = "chandler.dev/backup"

// Save writes the old objects, and the Secrets and webhooks that the plan changes, to a file that only its owner can read.
// It never replaces a file, since only the first run's backup is from before any change. If the name is taken it adds a
// number. It returns the name that it used.
func (p *Plan) Save(path string) (string, error) {
	var secrets []*unstructured.Unstructured
	for _, secret := range p.detached {
		fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(secret)
		if err != nil {
			return "", err
		}
		fields["apiVersion"], fields["kind"] = "v1", "Secret"
		secrets = append(secrets, &unstructured.Unstructured{Object: fields})
	}
	out := bytes.NewBufferString("# Service Catalog, as `chandler migrate` found it. This file holds credentials.\n")
	for _, part := range []struct {
		label   string
		objects []*unstructured.Unstructured
	}{{"object", p.snapshot.old}, {"secret", secrets}, {"webhook", p.webhooks}} {
		for _, o := range part.objects {
			document, err := yaml.Marshal(restorable(o, part.label).Object)
			if err != nil {
				return "", fmt.Errorf("saving %s: %w", describe(o), err)
			}
			out.WriteString("---\n")
			out.Write(document)
		}
	}
	taken, err := writeNew(path, out.Bytes())
	if err != nil {
		return "", fmt.Errorf("the backup cannot be written, so nothing was changed; name another place with --backup: %w", err)
	}
	return taken, nil
}

// restorable drops what the API server assigns. That includes references to old owners, whose new
// uids would have the garbage collector delete what was just restored.
func restorable(o *unstructured.Unstructured, label string) *unstructured.Unstructured {
	o = o.DeepCopy()
	o.SetOwnerReferences(slices.DeleteFunc(o.GetOwnerReferences(), isOld))
	if len(o.GetOwnerReferences()) == 0 {
		o.SetOwnerReferences(nil)
	}
	for _, field := range []string{
		"uid", "resourceVersion", "generation", "selfLink", "managedFields", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds",
	} {
		unstructured.RemoveNestedField(o.Object, "metadata", field)
	}
	o.SetLabels(labels.Merge(labels.Set{backupLabel: label}, o.GetLabels()))
	return o
}

// writeNew writes a temporary file, and renames it to an unused name once it is complete and on disk.
func writeNew(path string, data []byte) (string, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return "", fmt.Errorf("%s is a folder", path)
	}
	file, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*.partial")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.Remove(file.Name()) }()
	_, err = file.Write(data)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return "", err
	}
	extension := filepath.Ext(path)
	for name, n := path, 2; ; n++ {
		if _, err := os.Lstat(name); errors.Is(err, fs.ErrNotExist) {
			return name, os.Rename(file.Name(), name)
		} else if err != nil {
			return "", err
		}
		name = fmt.Sprintf("%s-%d%s", strings.TrimSuffix(path, extension), n, extension)
	}
}
