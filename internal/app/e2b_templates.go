package app

import (
	"context"
	"io"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/builds"
)

// Template is one of the caller's templates, which need not exist yet.
type Template struct {
	fleet.TemplateRef
	builds *builds.Builds
	actor  fleet.Actor
}

// Template needs a key of one tenant, since the protocol's builds have no place to name one.
func (e E2B) Template(name string) (Template, error) {
	tenant, single := e.caller.Scope.Single()
	if !single {
		return Template{}, errs.Errorf(errs.CodeForbidden, "a template belongs to one tenant, and this key has several").
			WithRemedy("Use a key of that tenant alone.")
	}
	ref, err := fleet.ParseTemplateRef(tenant, name)
	return Template{TemplateRef: ref, builds: e.caller.app.engine.Builds, actor: e.caller.Actor()}, err
}

// Register records a build that waits for its steps.
func (t Template) Register(ctx context.Context, wanted fleet.BuildProgress) (fleet.Build, error) {
	return t.builds.Register(ctx, t.TemplateRef, wanted, t.actor)
}

// Build finds one of its builds.
func (t Template) Build(ctx context.Context, id fleet.BuildID) (fleet.Build, error) {
	return t.builds.Get(ctx, t.TemplateRef, id)
}

// Start gives a build its steps. It does not wait.
func (t Template) Start(ctx context.Context, id fleet.BuildID, req fleet.BuildRequest) error {
	build, err := t.Build(ctx, id)
	if err != nil {
		return err
	}
	return t.builds.Start(ctx, build, req, t.actor)
}

// AskUpload reports whether a step's files are there, and returns a ticket for [App.UploadForBuild].
func (t Template) AskUpload(ctx context.Context, hash fleet.FilesHash) (bool, fleet.Sealed, error) {
	return t.builds.AskUpload(ctx, t.Tenant, hash)
}

// UploadForBuild takes a ticket in place of a caller.
func (a *App) UploadForBuild(ctx context.Context, tenant fleet.Tenant, ticket fleet.Sealed, tar io.Reader) error {
	return a.engine.Builds.Upload(ctx, tenant, ticket, tar)
}

// Tags returns each tag's build.
func (t Template) Tags(ctx context.Context) (map[fleet.Tag]fleet.Built, error) {
	return t.builds.Tags(ctx, t.TemplateRef)
}

// AddTags gives more tags to the build that its own tag names.
func (t Template) AddTags(ctx context.Context, tags []fleet.Tag) (fleet.BuildID, error) {
	return t.builds.AddTags(ctx, t.TemplateRef, tags, t.actor)
}

// DeleteTags deletes some tags, or with none all.
func (t Template) DeleteTags(ctx context.Context, tags []fleet.Tag) error {
	return t.builds.DeleteTags(ctx, t.TemplateRef, tags, t.actor)
}
