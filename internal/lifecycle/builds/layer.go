package builds

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/pool"
	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// layer is all that decides what a step does to an image.
type layer struct {
	User  string
	Line  string
	Env   map[string]string
	Files fleet.FilesHash
}

func (b *Builds) owner() sandbox.Digest { return b.deployment.Digest(fleet.SessionKey{}) }

// nameOf includes the tenant, so that none can plant a step in another's cache.
func (r *builder) nameOf(step layer) string {
	text, _ := json.Marshal(step) // Strings always marshal.
	sum := sha256.Sum256(fmt.Appendf(nil, "%s\n%s\n%s\n%s", r.build.Tenant, r.provider.Fingerprint, r.image.ID, text))
	return sandbox.BuiltImage(r.owner(), fmt.Sprintf("%.16x", sum))
}

// add takes the image one step on.
func (r *builder) add(ctx context.Context, title string, step layer) error {
	return r.cached(ctx, title, step, func(name string) error { return r.commit(ctx, step, name) })
}

// cached calls build only if the step's image is not there. A step with no title is not logged.
func (r *builder) cached(ctx context.Context, title string, step layer, build func(name string) error) error {
	name := r.nameOf(step)
	image, err := r.provider.Builder.Image(ctx, name, nil)
	if err != nil && !errors.Is(err, sandbox.ErrNoImage) {
		return err
	}
	hit := err == nil && !r.forced
	if title != "" && hit {
		title = "CACHED " + title
	}
	if title != "" {
		r.log.say(fleet.LogInfo, r.secrets().Mask(title))
	}
	if !hit {
		return build(name)
	}
	r.image = image
	return r.provider.Builder.Tag(ctx, image, name)
}

func (r *builder) commit(ctx context.Context, step layer, name string) error {
	return r.borrow(ctx, &sandbox.BuildStep{User: step.User}, func(ctx context.Context, in sandbox.Ref) (err error) {
		if step.Files != "" {
			files := fleet.BuildFiles{Deployment: r.deployment, Tenant: r.build.Tenant, Hash: step.Files}
			if err := r.provider.Workspace(in.ID).Import(ctx, r.store.BuildFiles(ctx, files, r.now(), staging)); err != nil {
				return err
			}
		}
		if err := r.exec(ctx, in, sandbox.Command{Line: step.Line, Env: step.Env, Timeout: fleet.MaxBuildTime}); err != nil {
			return err
		}
		r.image, err = r.provider.Builder.Commit(ctx, in.ID, name)
		return err
	})
}

// borrow makes a sandbox of the image so far. With no step, it is one like a session's.
func (r *builder) borrow(ctx context.Context, step *sandbox.BuildStep, use func(context.Context, sandbox.Ref) error) error {
	shape := r.profile.Shape
	shape.Image = r.image.Name
	order := pool.Order{Provider: r.provider, Profile: r.parent.Name, Request: sandbox.CreateRequest{Shape: shape, Build: step}}
	return r.pools.Borrow(ctx, order, use)
}

func (r *builder) secrets() *process.Finder {
	return sandbox.Command{Env: r.env(), AlsoMasked: process.SecretsIn(r.parent.Variables)}.Spec().Secrets().Finder()
}

func (r *builder) exec(ctx context.Context, in sandbox.Ref, cmd sandbox.Command) error {
	secrets := r.secrets()
	defer r.log.endOutput(secrets)
	ran, err := r.commands.RunUnowned(ctx, r.profile, in, cmd, func(chunk process.Chunk) { r.log.output(secrets, chunk) })
	if err != nil || ran.Run.Failure() == "" {
		return err
	}
	hint := ""
	if !r.profile.Outbound.On() && !r.provider.Caps.OpenNetwork {
		hint = ". A build reaches only the hosts in its profile's outbound.allow, and this one has none"
	}
	return errs.Invalid("the command failed: %s%s", ran.Run.Failure(), hint)
}
