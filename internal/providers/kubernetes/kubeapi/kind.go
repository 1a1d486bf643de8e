package kubeapi

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
)

const pageSize = 500

// rewatchAfter keeps a proxy that cuts every watch from setting off a storm of lists.
const rewatchAfter = 250 * time.Millisecond

// Find returns nil for an object that does not exist.
func (k Kind[T, L]) Find(ctx context.Context, name string) (none T, _ error) {
	found, err := k.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return none, k.unlessAbsent(name, err)
	}
	return found, nil
}

// Remove asks for an object's deletion, which finalizers and the kubelet may delay.
// One that does not exist is no error.
func (k Kind[T, L]) Remove(ctx context.Context, name string, only *metav1.Preconditions) error {
	return k.unlessAbsent(name, k.Delete(ctx, name, metav1.DeleteOptions{Preconditions: only}))
}

// unlessAbsent drops the API server's own word that an object does not exist. A bare
// 404, such as a proxy's, proves nothing, though client-go calls that not found too.
func (k Kind[T, L]) unlessAbsent(name string, err error) error {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err) {
		if about := status.Status().Details; about != nil && about.Kind == k.resource && about.Name == name {
			return nil
		}
	}
	return err
}

// Each visits what a label selector matches, a page at a time.
func (k Kind[T, L]) Each(ctx context.Context, selector string, visit func(T)) error {
	for opts := (metav1.ListOptions{LabelSelector: selector, Limit: pageSize}); ; {
		page, err := k.page(ctx, opts, visit)
		if err != nil {
			return err
		}
		if opts.Continue = page.GetContinue(); opts.Continue == "" {
			return nil
		}
	}
}

func (k Kind[T, L]) page(ctx context.Context, opts metav1.ListOptions, visit func(T)) (L, error) {
	page, err := k.List(ctx, opts)
	if err != nil {
		return page, err
	}
	return page, meta.EachListItem(page, func(item runtime.Object) error {
		visit(item.(T))
		return nil
	})
}

// Await shows done an object as it is now, and after each change, until it returns
// true. An object that does not exist is nil.
func (k Kind[T, L]) Await(ctx context.Context, name string, done func(T) bool) error {
	for {
		var now, none T
		opts := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", name).String()}
		page, err := k.page(ctx, opts, func(found T) { now = found })
		if err != nil || done(now) {
			return err
		}
		opts.ResourceVersion = page.GetResourceVersion()
		arrived := false
		err = k.follow(ctx, opts, func(changed T, deleted bool) bool {
			if deleted {
				changed = none
			}
			arrived = done(changed)
			return arrived
		})
		if err != nil || arrived {
			return err
		}
		select {
		case <-time.After(rewatchAfter):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Changes visits each change from now on to what a label selector matches. It returns
// nil when the server ends the watch, as it does from time to time.
func (k Kind[T, L]) Changes(ctx context.Context, selector string, visit func(changed T, deleted bool)) error {
	// A watch with no version would begin with everything that exists.
	page, err := k.List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return err
	}
	return k.follow(ctx, metav1.ListOptions{LabelSelector: selector, ResourceVersion: page.GetResourceVersion()}, func(changed T, deleted bool) bool {
		visit(changed, deleted)
		return false
	})
}

func (k Kind[T, L]) follow(ctx context.Context, opts metav1.ListOptions, done func(changed T, deleted bool) bool) error {
	watcher, err := k.Watch(ctx, opts)
	if err != nil {
		return err
	}
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		changed, ok := event.Object.(T)
		if !ok {
			break // It is the status with which a watch ends, such as that its version is too old.
		}
		if done(changed, event.Type == watch.Deleted) {
			return nil
		}
	}
	return ctx.Err()
}
