package cluster

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"testing"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	v1 "github.com/chandler-catalog/chandler/api/v1"
)

func TestAStreamReadsEachEventAndEndsWhereverItIsCut(t *testing.T) {
	sent := []watch.Event{
		{Type: watch.Added, Object: &v1.ServiceInstance{Spec: v1.ServiceInstanceSpec{Class: "db", Parameters: &runtime.RawExtension{Raw: []byte(`{"n":1e30}`)}}}},
		{Type: watch.Bookmark, Object: &v1.ServiceInstance{ObjectMeta: metav1.ObjectMeta{ResourceVersion: "7"}}},
		{Type: watch.Error, Object: &apierrors.NewResourceExpired("too old").ErrStatus},
	}
	var wire bytes.Buffer
	for _, event := range sent {
		if err := json.NewEncoder(&wire).Encode(metav1.WatchEvent{Type: string(event.Type), Object: runtime.RawExtension{Object: event.Object}}); err != nil {
			t.Fatal(err)
		}
	}
	for length := range wire.Len() + 1 {
		s := &stream{json: json.NewDecoder(bytes.NewReader(wire.Bytes()[:length])), empty: &v1.ServiceInstance{}}
		got := []watch.Event{}
		kind, obj, err := s.Decode()
		for ; err == nil; kind, obj, err = s.Decode() {
			got = append(got, watch.Event{Type: kind, Object: obj})
		}
		// A watcher takes only these two errors for an end that it can resume from.
		if !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) || length == wire.Len() && len(got) != len(sent) {
			t.Fatalf("%d bytes gave %d events, and then: %v", length, len(got), err)
		}
		if diff := cmp.Diff(sent[:len(got)], got); diff != "" {
			t.Fatalf("%d bytes (-sent +got):\n%s", length, diff)
		}
	}
}
