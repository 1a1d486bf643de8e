// Package kubernetes runs sandboxes in one namespace of a cluster. A sandbox is a
// PersistentVolumeClaim, which carries its labels, and while it runs a Pod of the same
// name. Since names are unique, no race can give one sandbox two Pods.
//
// A Pod of ours is reached through its guest, and one that can have none is read through
// a shell. Both are reached by exec, so nothing connects to a Pod over the network.
package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/dustin/go-humanize"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sandboard/sandboard/internal/guest"
	"github.com/sandboard/sandboard/internal/providers/kubernetes/kubeapi"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// Provider keeps no state that it depends on, so replicas may share a namespace.
type Provider struct {
	api         *kubeapi.Client
	opts        Options
	user        user
	guests      *guest.Pool
	execProblem string
	// dying holds the ids of sandboxes whose claims were seen being deleted.
	dying sync.Map
	stops stops
}

// New checks the options. It does not call the cluster, which may be down.
func New(opts Options) (*Provider, error) {
	opts, err := opts.complete()
	if err != nil {
		return nil, err
	}
	p := &Provider{opts: opts, execProblem: opts.Guest.ExecProblem()}
	if p.user, err = parseUser(opts.User); err != nil {
		return nil, err
	}
	config, namespace, err := kubeapi.Load(opts.Kubeconfig)
	if err != nil {
		return nil, err
	}
	if p.api, err = kubeapi.New(config, cmp.Or(opts.Namespace, namespace)); err != nil {
		return nil, err
	}
	p.guests = p.newGuests()
	return p, nil
}

// Close drops idle connections. Sandboxes are left as they are.
func (p *Provider) Close() error {
	p.guests.Close()
	p.api.Close()
	return nil
}

// Capabilities implements [sandbox.Provider].
func (p *Provider) Capabilities() sandbox.Capabilities {
	limits := fmt.Sprintf("Each sandbox is limited to %s of memory, %v CPU and %s of disk. "+
		"Whether processes and the network are limited is up to the cluster's kubelets and network policies.",
		humanize.IBytes(uint64(p.opts.Memory)), p.opts.CPUs, humanize.IBytes(uint64(p.opts.Disk)))
	return sandbox.Capabilities{
		Type: "kubernetes", Reconnect: true, ResumesFresh: true, Concurrency: p.opts.Concurrency, Limits: limits, Shape: p.opts.shape(),
		ExecProblem: p.execProblem,
		NoInternet:  p.opts.Internet != nil && !*p.opts.Internet,
		OpenNetwork: p.opts.Internet != nil && *p.opts.Internet,
	}
}

// Features implements [sandbox.Provider].
func (p *Provider) Features() sandbox.Features {
	return sandbox.Features{Lister: p, Pauser: p, Notifier: p, Hosts: p.guests, Syncers: p.guests, Watcher: p, Assigner: p}
}

// Workspace implements [sandbox.Provider].
func (p *Provider) Workspace(id sandbox.ID) sandbox.Workspace { return sandboxClient{p, id} }

// disconnect closes the connections to a Pod that is going or has gone.
func (p *Provider) disconnect(id sandbox.ID) {
	p.guests.Drop(id)
}

// Delete asks for the claim's deletion first, so that no new Pod can start on it. The
// cluster keeps it until its Pod has gone, so an interrupted delete is still listed.
func (p *Provider) Delete(ctx context.Context, id sandbox.ID) error {
	p.disconnect(id)
	defer p.dying.Delete(id)
	if !isOurs(id) {
		pod, err := p.findForeign(ctx, id)
		if errors.Is(err, sandbox.ErrGone) {
			return nil
		} else if err != nil {
			return err
		}
		return p.removePod(ctx, pod)
	}
	defer p.stops.forget(id)
	claim, pod, err := p.findParts(ctx, id)
	if err != nil {
		return err
	}
	if claim != nil {
		if err := p.api.Claims.Remove(ctx, claim.Name, nil); err != nil {
			return explain("delete the claim", err)
		}
		// A resume may have made one meanwhile.
		if pod, err = p.findPod(ctx, id); err != nil {
			return err
		}
	}
	if err := p.removePod(ctx, pod); err != nil || claim == nil {
		return err
	}
	err = p.api.Claims.Await(ctx, claim.Name, func(now *corev1.PersistentVolumeClaim) bool { return now == nil })
	if errors.Is(err, context.DeadlineExceeded) {
		return withRemedy(fmt.Errorf("its claim is still being deleted: %w", err),
			"Remove whatever else uses it: `kubectl describe pvc -n "+p.api.Namespace+" "+claim.Name+"` lists that.")
	}
	return explain("wait for the claim to go", err)
}

// removePod returns when a Pod, which may be nil, has gone. It never forces that: on a
// node that is cut off, the Pod may still be writing.
func (p *Provider) removePod(ctx context.Context, pod *corev1.Pod) error {
	if pod == nil {
		return nil
	}
	// A conflict means that the name is a newer Pod's.
	if err := p.api.Pods.Remove(ctx, pod.Name, &metav1.Preconditions{UID: &pod.UID}); err != nil && !apierrors.IsConflict(err) {
		return explain("delete the Pod", err)
	}
	err := p.api.Pods.Await(ctx, pod.Name, func(now *corev1.Pod) bool { return now == nil || now.UID != pod.UID })
	if errors.Is(err, context.DeadlineExceeded) {
		return withRemedy(fmt.Errorf("its Pod is still terminating on node %s: %w", pod.Spec.NodeName, err),
			"Check that node. If it is gone for good, delete it from the cluster. "+
				"If the volume went with it, an admin can restore the session's newest checkpoint with skip_save.")
	}
	return explain("wait for the Pod to go", err)
}
