package install

import (
	"context"
	"io/fs"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// State is how the cluster's copy of a part compares with this release's.
type State int

// The states of a part.
const (
	Current State = iota
	Missing
	Deleting
	Older
	Newer
)

// A Part is one object of an installation.
type Part struct {
	Kind, Name string
	State      State
}

// Compare compares an embedded folder of manifests with the cluster. It skips the kinds that the cluster does not serve.
func Compare(ctx context.Context, cluster client.Reader, files fs.FS) ([]Part, error) {
	manifests, err := load(files)
	if err != nil {
		return nil, err
	}
	var parts []Part
	for _, m := range manifests {
		existing := &metav1.PartialObjectMetadata{}
		existing.SetGroupVersionKind(m.GroupVersionKind())
		part := Part{Kind: m.GetKind(), Name: m.GetName()}
		switch err := cluster.Get(ctx, client.ObjectKeyFromObject(m), existing); {
		case meta.IsNoMatchError(err):
			continue
		case apierrors.IsNotFound(err):
			part.State = Missing
		case err != nil:
			return nil, err
		default:
			part.State = stateOf(m, existing)
		}
		parts = append(parts, part)
	}
	return parts, nil
}

func stateOf(m manifest, existing metav1.Object) State {
	ours, _ := revision(m)
	theirs, unreadable := revision(existing)
	switch {
	case existing.GetDeletionTimestamp() != nil:
		return Deleting
	case unreadable != nil || theirs > ours:
		return Newer
	case theirs < ours:
		return Older
	}
	return Current
}
