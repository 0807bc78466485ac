package install

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	revisionAnnotation = "chandler.dev/schema-revision"
	pollInterval       = 50 * time.Millisecond
)

// apply creates or updates the object, and starts again after a conflict with another writer.
func (c *cluster) apply(ctx context.Context, m manifest) error {
	return wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (bool, error) {
		err := c.applyOnce(ctx, m)
		if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
			return false, nil
		}
		return true, err
	})
}

func (c *cluster) applyOnce(ctx context.Context, m manifest) error {
	existing, err := c.getOrCreate(ctx, m)
	if err != nil {
		return err
	}
	ours, err := revision(m)
	if err != nil {
		return err
	}
	theirs, err := revision(existing)
	if err != nil {
		return fmt.Errorf("%w, so it may be newer than this one. To have it replaced, run: kubectl annotate %s %s %s-",
			err, m.resource.GroupResource(), m.GetName(), revisionAnnotation)
	}
	if theirs > ours {
		return nil
	}

	// The copy keeps the resource version, so that the update fails if the revision has changed since it was compared. It also
	// keeps what other tools have added to the metadata.
	next := existing.DeepCopy()
	for _, field := range []string{"spec", "rules"} {
		if value, ok := m.Object[field]; ok {
			next.Object[field] = value
		}
	}
	next.SetAnnotations(labels.Merge(existing.GetAnnotations(), m.GetAnnotations()))
	if len(m.GetLabels()) > 0 {
		next.SetLabels(labels.Merge(existing.GetLabels(), m.GetLabels()))
	}
	if equality.Semantic.DeepEqual(next.Object, existing.Object) {
		return nil
	}
	_, err = c.objects.Resource(m.resource).Update(ctx, next, metav1.UpdateOptions{FieldManager: fieldManager})
	return err
}

// revision returns an object's schema revision. One without the annotation is older than any other.
func revision(object metav1.Object) (int64, error) {
	text, ok := object.GetAnnotations()[revisionAnnotation]
	if !ok {
		return 0, nil
	}
	number, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return 0, fmt.Errorf("its annotation %s is %q, not a whole number", revisionAnnotation, text)
	}
	return number, nil
}
