package fleet

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/ident"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

// Limits of one tenant's templates.
const (
	MaxTemplates = 100
	// MaxTags is for each template.
	MaxTags = 100
	// WarmTemplates is how many of the latest builds get a pool.
	WarmTemplates = 3
)

// TemplateName names one of a tenant's templates.
type TemplateName string

// Tag names one build of a template.
type Tag string

// DefaultTag is what a bare name means.
const DefaultTag Tag = "default"

// Revision is random, so that a restored database never repeats one for other content.
type Revision string

// TemplateRef is one tag of one template.
type TemplateRef struct {
	Tenant Tenant
	Name   TemplateName
	// Tag is empty if none was named.
	Tag Tag
}

// ParseTemplateRef reads "name" or "name:tag", with or without the tenant's own "tenant/" before it.
func ParseTemplateRef(tenant Tenant, text string) (TemplateRef, error) {
	name, tag, tagged := strings.Cut(strings.TrimPrefix(text, string(tenant)+"/"), ":")
	ref := TemplateRef{Tenant: tenant, Name: TemplateName(name), Tag: Tag(tag)}
	if err := ident.Check("a template's name", name); err != nil || !tagged {
		return ref, err
	}
	return ref, ref.Tag.Check()
}

// Check refuses what cannot be a tag.
func (t Tag) Check() error { return ident.Check("a tag", string(t)) }

// Profile returns the name that sessions have it by. No configured profile has such a name.
func (r TemplateRef) Profile() ProfileName {
	return ProfileName(string(r.Tenant) + "/" + string(r.Name) + ":" + string(cmp.Or(r.Tag, DefaultTag)))
}

// IsBuilt reports whether the name is a template's.
func (n ProfileName) IsBuilt() bool { return strings.Contains(string(n), "/") }

// Template is what a tenant has built under one name. It is a stored format.
type Template struct {
	Tenant Tenant       `json:"tenant"`
	Name   TemplateName `json:"name"`
	// Changed decides between two copies. So a template that was deleted stays, with no tags.
	Changed time.Time     `json:"changed"`
	Tags    map[Tag]Built `json:"tags,omitempty"`
}

// Offered returns the tags that have not been deleted.
func (t Template) Offered() map[Tag]Built {
	offered := map[Tag]Built{}
	for tag, built := range t.Tags {
		if !built.Retired {
			offered[tag] = built
		}
	}
	return offered
}

// Built is the result of a build. It is a stored format.
type Built struct {
	Build    BuildID              `json:"build"`
	Created  time.Time            `json:"created"`
	Provider sandbox.ProviderName `json:"provider"`
	// From is the configured profile whose rules and limits hold for it. Empty means the tenant's default.
	From   ProfileName `json:"from,omitzero"`
	Image  string      `json:"image"`
	CPUs   float64     `json:"cpus,omitzero"`
	Memory int64       `json:"memory,omitzero"`
	// Launch holds a [Launch].
	Launch Sealed `json:"launch"`
	// Retired ones were deleted, and are kept for the sessions that have them.
	Retired bool `json:"retired,omitzero"`
}

// Launch is how a template's sandboxes run. It may hold secrets. It is a stored format.
type Launch struct {
	Env          map[string]string `json:"env,omitempty"`
	Dir          workspace.Path    `json:"dir,omitzero"`
	Start        string            `json:"start,omitzero"`
	Ready        string            `json:"ready,omitzero"`
	ReadyTimeout time.Duration     `json:"ready_timeout,omitzero"`
}

// TemplateNotFound is also the answer for another tenant's.
func TemplateNotFound(name string) *errs.Error {
	return errs.Errorf(errs.CodeNotFound, "template '%.200s' not found", name)
}

// TemplateStore keeps a copy of each deployment's templates, so that their sessions outlive the database.
type TemplateStore interface {
	ReadTemplates(ctx context.Context, deployment Deployment) ([]Template, error)
	WriteTemplates(ctx context.Context, deployment Deployment, all []Template) error
}

// TemplateTx is the part of a [Tx] that concerns templates and their builds.
type TemplateTx interface {
	TemplatesOf(tenant Tenant) ([]Template, error)
	PutTemplate(template Template) error
	Build(id BuildID) (Build, error)
	// CountUnfinishedBuilds counts those that wait or run.
	CountUnfinishedBuilds(tenant Tenant) (int, error)
	PutBuild(build Build) error
}

// TemplateReader is the part of a [Reader] that concerns them.
type TemplateReader interface {
	Templates(ctx context.Context) ([]Template, error)
	// BuiltProfilesInUse returns the templates' profiles that a session has which has not ended.
	BuiltProfilesInUse(ctx context.Context) ([]ProfileName, error)
	Build(ctx context.Context, id BuildID) (Build, error)
	// RunningBuilds returns their ids, the oldest first.
	RunningBuilds(ctx context.Context) ([]BuildID, error)
	// PruneBuilds deletes those that have ended, or were never started, by a time for each.
	PruneBuilds(ctx context.Context, ended, registered time.Time) error
}
