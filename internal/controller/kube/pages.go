package kube

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/chandler-catalog/chandler/internal/memlimit"
)

// The API server limits a page of a list only by its number of items, and client-go decodes a whole page at
// once. To limit memory, the transport refuses a page of too many bytes, and a page of fewer items is requested.

const (
	maxPageItems = 500
	maxPageBytes = 2 << 20
)

var errPageTooLarge = errors.New("the page is too large")

type pageKey struct{}

// pageLimiter applies maxPageBytes to the requests whose context has pageKey.
type pageLimiter struct{ next http.RoundTripper }

func (p pageLimiter) WrappedRoundTripper() http.RoundTripper { return p.next }

func (p pageLimiter) RoundTrip(request *http.Request) (*http.Response, error) {
	reply, err := p.next.RoundTrip(request)
	if err != nil || request.Context().Value(pageKey{}) == nil {
		return reply, err
	}
	body, err := io.ReadAll(io.LimitReader(reply.Body, maxPageBytes+1))
	_ = reply.Body.Close()
	if err != nil {
		return nil, err
	} else if len(body) > maxPageBytes {
		return nil, errPageTooLarge
	}
	reply.Body = io.NopCloser(bytes.NewReader(body))
	return reply, nil
}

// ListInPages returns the whole of a current list, from pages of a bounded size. It calls shrink on
// each item before it reads the next page. It ignores the paging and the resource version in options.
func ListInPages(ctx context.Context, list toolscache.ListWithContextFunc, options metav1.ListOptions, shrink func(client.Object)) (runtime.Object, error) {
	// A list at version 0 would come whole, whatever its limit.
	options.ResourceVersion, options.ResourceVersionMatch, options.Continue, options.Limit = "", "", "", maxPageItems
	var items []runtime.Object
	for {
		limited := ctx
		if options.Limit > 1 {
			limited = context.WithValue(ctx, pageKey{}, true)
		}
		page, err := list(limited, options)
		if errors.Is(err, errPageTooLarge) {
			options.Limit = max(options.Limit/8, 1)
			continue
		} else if err != nil {
			return nil, err
		}
		size := 0
		if err := meta.EachListItemWithAlloc(page, func(item runtime.Object) error {
			size += memlimit.SizeOf(item)
			shrink(item.(client.Object))
			items = append(items, item)
			return nil
		}); err != nil {
			return nil, err
		}
		if options.Continue = page.(metav1.ListInterface).GetContinue(); options.Continue == "" {
			return page, meta.SetList(page, items)
		}
		if size < maxPageBytes/4 {
			options.Limit = min(2*options.Limit, maxPageItems)
		}
	}
}

// NewInformer returns an informer that uses [ListInPages] if the API server cannot stream the initial
// list. shrink must do what the informer's transform does.
func NewInformer(source toolscache.ListerWatcher, empty runtime.Object, resync time.Duration, indexers toolscache.Indexers, shrink func(client.Object)) toolscache.SharedIndexInformer {
	return toolscache.NewSharedIndexInformer(&toolscache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return ListInPages(ctx, toolscache.ToListerWithContext(source).ListWithContext, options, shrink)
		},
		WatchFuncWithContext: toolscache.ToWatcherWithContext(source).WatchWithContext,
	}, empty, resync, indexers)
}
