// Package e2b runs sandboxes behind the E2B protocol: on E2B's cloud, on a
// self-hosted E2B, or on CubeSandbox.
//
// The protocol has two halves. The control plane creates, lists, pauses and
// deletes sandboxes. Inside each runs envd, reached through a gateway, which
// serves files and starts processes.
package e2b

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/sandboard/sandboard/internal/guest"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/span"
)

// Provider is one team at one control plane.
type Provider struct {
	opts        Options
	client      *http.Client
	api         controlPlane
	attachments attachments
	guests      *guest.Pool
	execProblem string
}

// New checks the options. It makes no call.
func New(opts Options) (*Provider, error) {
	opts, err := opts.complete()
	if err != nil {
		return nil, err
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = opts.Concurrency
	// envd would compress a download, and so hide its length.
	transport.DisableCompression = true
	client := &http.Client{
		Transport: span.Transport{Transport: transport},
		// A redirect would carry the key or the token to wherever it points.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	p := &Provider{opts: opts, client: client, api: controlPlane{
		client: client, url: opts.APIURL, key: opts.APIKey, slots: semaphore.NewWeighted(int64(opts.Concurrency)),
	}}
	p.guests = p.newGuests()
	p.execProblem = opts.Guest.ExecProblem()
	return p, nil
}

// Capabilities implements [sandbox.Provider].
func (p *Provider) Capabilities() sandbox.Capabilities {
	return sandbox.Capabilities{
		Type: "e2b", Reconnect: true, ReadsProlong: p.opts.Flavor == FlavorCube, Concurrency: p.opts.Concurrency,
		Limits:     "Each sandbox is a machine of its own, with the memory, CPUs and disk of its template.",
		NoInternet: p.opts.NoInternet, OpenNetwork: !p.opts.NoInternet,
		Shape: sandbox.Shape{Image: p.opts.Template, Disk: p.opts.Disk}, ExecProblem: p.execProblem,
	}
}

// Features implements [sandbox.Provider].
func (p *Provider) Features() sandbox.Features {
	return sandbox.Features{Lister: p, Pauser: p, Renewer: p, Hosts: p.guests, Syncers: p.guests, Watcher: p, HomeLinker: p}
}

// Workspace implements [sandbox.Provider].
func (p *Provider) Workspace(id sandbox.ID) sandbox.Workspace { return sandboxClient{p, id} }

type createRequest struct {
	TemplateID string         `json:"templateID"`
	Timeout    int64          `json:"timeout"`
	Secure     bool           `json:"secure"`
	Internet   bool           `json:"allow_internet_access"`
	Metadata   sandbox.Labels `json:"metadata,omitempty"`
	AutoPause  bool           `json:"autoPause"`
	AutoResume struct {
		Enabled bool `json:"enabled"`
	} `json:"autoResume"`
	// Lifecycle says the same to CubeSandbox. It is sent whatever the flavor,
	// because without it a timeout there would destroy the files.
	Lifecycle expiry `json:"lifecycle"`
}

// Create makes a sandbox that needs a token, pauses at its deadline, and is not
// woken by traffic.
func (p *Provider) Create(ctx context.Context, req sandbox.CreateRequest) (sandbox.Remote, error) {
	if err := ctx.Err(); err != nil {
		return sandbox.Remote{}, fmt.Errorf("%w: %w", sandbox.ErrNotCreated, err)
	}
	var made description
	template := cmp.Or(req.Shape.Image, p.opts.Template)
	began := time.Now()
	_, err := p.api.call(ctx, apiCall{method: http.MethodPost, path: "/sandboxes", into: &made, again: rateLimited, body: createRequest{
		TemplateID: template, Timeout: seconds(p.opts.Timeout), Secure: true, Internet: !p.opts.NoInternet,
		Metadata: req.Labels, AutoPause: true, Lifecycle: expiry{OnTimeout: "pause"},
	}})
	switch {
	case err != nil:
		return sandbox.Remote{}, p.createFailure(template, err)
	case made.ID == "":
		return sandbox.Remote{}, notProtocol("the answer to a create names no sandbox")
	}
	p.attachments.put(made.ID, attachment{token: made.Token, domain: made.Domain, deadline: began.Add(p.opts.Timeout)})
	return sandbox.Remote{ID: made.ID, State: sandbox.StateRunning, Labels: req.Labels}, nil
}

// createFailure marks the failures that certainly made nothing. A timeout or a
// 5xx may come from a proxy, behind which the create went through.
func (p *Provider) createFailure(template string, err error) error {
	status := statusOf(err)
	if status == http.StatusBadRequest || status == http.StatusNotFound {
		err = withRemedy(err, fmt.Sprintf("Check api_url, that the template %q exists for this key, and that your plan allows a timeout of %s.",
			template, p.opts.Timeout))
	}
	refused := status >= http.StatusMultipleChoices && status <= http.StatusTooManyRequests && status != http.StatusRequestTimeout
	if op, ok := errors.AsType[*net.OpError](err); refused || ok && op.Op == "dial" {
		return fmt.Errorf("%w: %w", sandbox.ErrNotCreated, err)
	}
	return err
}

// Get implements [sandbox.Provider].
func (p *Provider) Get(ctx context.Context, id sandbox.ID) (sandbox.Remote, error) {
	d, err := p.describe(ctx, id)
	remote := d.remote()
	if d.State == statePaused && p.opts.Flavor != FlavorCube {
		// CubeSandbox invents its times. A time that does not parse is left unknown.
		remote.PausedAt, _ = time.Parse(time.RFC3339, d.EndAt)
	}
	return remote, err
}

// Delete implements [sandbox.Provider].
func (p *Provider) Delete(ctx context.Context, id sandbox.ID) error {
	defer p.attachments.forget(id)
	defer p.guests.Drop(id)
	request := apiCall{method: http.MethodDelete, path: sandboxPath(id), again: busy}
	_, refusal := p.api.call(ctx, request)
	if refusal == nil {
		return nil
	}
	// Servers refuse in many ways, for a sandbox that is gone as well.
	d, err := p.describe(ctx, id)
	status := statusOf(refusal)
	switch {
	case errors.Is(err, sandbox.ErrGone):
		return nil
	case err != nil || !d.paused() || status != http.StatusConflict && status != http.StatusInternalServerError:
		return refusal
	}
	// Some delete only what runs.
	if err := p.Resume(ctx, id); err != nil && !errors.Is(err, sandbox.ErrGone) {
		return fmt.Errorf("%w; resume it first: %w", refusal, err)
	}
	_, refusal = p.api.call(ctx, request)
	switch _, err := p.describe(ctx, id); {
	case errors.Is(err, sandbox.ErrGone):
		return nil
	case err == nil && refusal == nil:
		return errors.New("the control plane accepted the delete, but still has the sandbox")
	default:
		// It must not run up a bill until the next try.
		return errors.Join(refusal, err, p.Pause(ctx, id))
	}
}
