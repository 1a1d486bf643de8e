package kubernetes

import (
	"cmp"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/sandboard/sandboard/internal/ident"
	"github.com/sandboard/sandboard/internal/providers/kubernetes/kubeapi"
	"github.com/sandboard/sandboard/internal/providers/shell"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// cleanupTimeout bounds the removal of what a failed call has left.
const cleanupTimeout = time.Minute

// Create implements [sandbox.Provider].
func (p *Provider) Create(ctx context.Context, req sandbox.CreateRequest) (sandbox.Remote, error) {
	if err := p.opts.Guest.Problem(); err != nil {
		return sandbox.Remote{}, sandbox.NotCreated(err)
	}
	id := ident.New[sandbox.ID](namePrefix)
	claim, err := submit(ctx, p.api.Claims, p.newClaim(id, req))
	if refused(err) {
		return sandbox.Remote{}, sandbox.NotCreated(explain("create the claim", err))
	}
	// Without an answer the API server may still be at work, and finish after any clean-up.
	unanswered := err != nil
	if err = explain("create the claim", err); err == nil {
		err = p.boot(ctx, claim, req.Progress)
	}
	if err == nil {
		remote, _ := remoteOf(claim, true)
		return remote, nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	if p.Delete(ctx, id) != nil || unanswered {
		return sandbox.Remote{}, err
	}
	return sandbox.Remote{}, sandbox.NotCreated(err)
}

// boot starts a new sandbox and its guest, and finds out now whether its image will do.
func (p *Provider) boot(ctx context.Context, claim *corev1.PersistentVolumeClaim, progress func(string)) error {
	pod, err := p.start(ctx, claim, nil, progress)
	if err != nil {
		return err
	}
	connected := make(chan error, 1)
	go func() { connected <- p.guests.Client(sandbox.ID(claim.Name)).Connect(ctx) }()
	sh, missing, err := p.openShell(ctx, pod, shell.ListMissingTools)
	if err == nil {
		sh.Close()
		err = shell.CheckTools(pod.Spec.Containers[0].Image, missing)
	}
	return cmp.Or(err, <-connected)
}

// submit creates an object. It tries again after a conflict, which is how a quota
// answers when several creates are counted at once.
func submit[T kubeapi.Object, L kubeapi.List](ctx context.Context, kind kubeapi.Kind[T, L], object T) (created T, err error) {
	err = retry.OnError(retry.DefaultBackoff, apierrors.IsConflict, func() (err error) {
		created, err = kind.Create(ctx, object, metav1.CreateOptions{})
		return err
	})
	return created, err
}
