package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"

	v1 "github.com/chandler-catalog/chandler/api/v1"
)

// quickInformers makes the informers of the cache. Those of instances and bindings read each event
// in one go: client-go scans its JSON five times, which in a burst is a tenth of all the work.
func quickInformers(api rest.Interface) func(toolscache.ListerWatcher, runtime.Object, time.Duration, toolscache.Indexers) toolscache.SharedIndexInformer {
	return func(source toolscache.ListerWatcher, empty runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
		switch empty.(type) {
		case *v1.ServiceInstance, *v1.ServiceBinding:
		default:
			return toolscache.NewSharedIndexInformer(source, empty, resync, indexers)
		}
		return toolscache.NewSharedIndexInformer(&toolscache.ListWatch{
			ListWithContextFunc: toolscache.ToListerWithContext(source).ListWithContext,
			WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
				options.Watch = true
				body, err := api.Get().Resource(resourceOf(empty)).SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion).
					SetHeader("Accept", runtime.ContentTypeJSON).Stream(ctx)
				if err != nil {
					return nil, err
				}
				reporter := apierrors.NewClientErrorReporter(http.StatusInternalServerError, http.MethodGet, "ClientWatchDecoding")
				return watch.NewStreamWatcher(&stream{body, json.NewDecoder(body), empty}, reporter), nil
			},
		}, empty, resync, indexers)
	}
}

// A stream decodes the events of a watch.
type stream struct {
	body  io.Closer
	json  *json.Decoder
	empty runtime.Object
}

func (s *stream) Close() { _ = s.body.Close() }

// Decode reads {"type":…,"object":…}, in the order of metav1.WatchEvent.
func (s *stream) Decode() (watch.EventType, runtime.Object, error) {
	var kind watch.EventType
	if err := s.expect(json.Delim('{'), "type"); err != nil {
		return "", nil, err
	}
	if err := s.json.Decode(&kind); err != nil {
		return "", nil, err
	}
	if err := s.expect("object"); err != nil {
		return "", nil, err
	}
	obj := s.empty.DeepCopyObject()
	if kind == watch.Error {
		obj = &metav1.Status{}
	}
	if err := s.json.Decode(obj); err != nil {
		return "", nil, err
	}
	return kind, obj, s.expect(json.Delim('}'))
}

func (s *stream) expect(tokens ...json.Token) error {
	for _, want := range tokens {
		if got, err := s.json.Token(); err != nil {
			return err
		} else if got != want {
			return errors.New("a watch event is not laid out as the API server writes one")
		}
	}
	return nil
}
