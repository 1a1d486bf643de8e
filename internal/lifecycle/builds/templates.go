package builds

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle"
)

// templateOf returns a template with no tags if there is none. It also counts the tenant's others.
func templateOf(rec lifecycle.BuildRecord, ref fleet.TemplateRef) (found fleet.Template, others int) {
	found = fleet.Template{Tenant: ref.Tenant, Name: ref.Name}
	for _, template := range rec.TemplatesOf(ref.Tenant) {
		if template.Name == ref.Name {
			found = template
		} else if len(template.Offered()) > 0 {
			others++
		}
	}
	if found.Tags == nil {
		found.Tags = map[fleet.Tag]fleet.Built{}
	}
	return found, others
}

// withTags returns a template in which the tags name a build, unless that is past a limit.
func withTags(rec lifecycle.BuildRecord, ref fleet.TemplateRef, tags []fleet.Tag, built fleet.Built) (fleet.Template, error) {
	template, others := templateOf(rec, ref)
	for _, tag := range tags {
		template.Tags[tag] = built
	}
	if others >= fleet.MaxTemplates || len(template.Offered()) > fleet.MaxTags {
		return template, errs.Errorf(errs.CodeConflict, "a tenant may have %d templates, with %d tags each", fleet.MaxTemplates, fleet.MaxTags).
			WithRemedy("Delete those that it no longer uses.")
	}
	return template, nil
}

func templateEvent(kind fleet.EventType, ref fleet.TemplateRef, detail string) fleet.Event {
	return fleet.Event{Type: kind, Session: fleet.SessionKey{Tenant: ref.Tenant}, Detail: string(ref.Name) + ", " + detail}
}

func tagList(tags []fleet.Tag) string {
	var names []string
	for _, tag := range tags {
		names = append(names, string(tag))
	}
	return strings.Join(names, ", ")
}

// Tags returns those of a template that have not been deleted.
func (b *Builds) Tags(ctx context.Context, ref fleet.TemplateRef) (map[fleet.Tag]fleet.Built, error) {
	if err := b.db.LoadTemplates(ctx); err != nil {
		return nil, err
	}
	tags := map[fleet.Tag]fleet.Built{}
	for _, template := range b.settings.Load().Templates.All() {
		if template.Tenant == ref.Tenant && template.Name == ref.Name && !template.Retired {
			tags[template.Tag] = template.Built
		}
	}
	if len(tags) == 0 {
		return nil, fleet.TemplateNotFound(string(ref.Name))
	}
	return tags, nil
}

// AddTags gives more tags to the build that ref names, and returns that.
func (b *Builds) AddTags(ctx context.Context, ref fleet.TemplateRef, tags []fleet.Tag, actor fleet.Actor) (fleet.BuildID, error) {
	if err := cmp.Or(checkTags(tags), b.db.LoadTemplates(ctx)); err != nil {
		return "", err
	}
	if len(tags) == 0 {
		return "", errs.Invalid("tags is required")
	}
	target, found := b.settings.Load().Templates.Find(ref)
	if !found {
		return "", fleet.TemplateNotFound(string(ref.Name) + ":" + string(cmp.Or(ref.Tag, fleet.DefaultTag)))
	}
	return target.Build, b.change(ctx, actor, func(rec lifecycle.BuildRecord) error {
		template, err := withTags(rec, ref, tags, target.Built)
		rec.ChangeTemplate(template)
		rec.Emit(templateEvent(fleet.EventTemplateChanged, ref, "whose build "+string(target.Build)+" is now also "+tagList(tags)))
		return cmp.Or(checkNotSuspended(rec, ref.Tenant), err)
	})
}

// DeleteTags deletes some of a template's tags, or with none all. Sessions that have one keep it.
func (b *Builds) DeleteTags(ctx context.Context, ref fleet.TemplateRef, tags []fleet.Tag, actor fleet.Actor) error {
	return b.change(ctx, actor, func(rec lifecycle.BuildRecord) error {
		template, _ := templateOf(rec, ref)
		offered := template.Offered()
		if len(offered) == 0 {
			return fleet.TemplateNotFound(string(ref.Name))
		}
		if len(tags) == 0 {
			tags = slices.Sorted(maps.Keys(offered))
		}
		for _, tag := range tags {
			if built, found := offered[tag]; found {
				built.Retired = true
				template.Tags[tag] = built
			}
		}
		rec.ChangeTemplate(template)
		rec.Emit(templateEvent(fleet.EventTemplateChanged, ref, "which no longer has "+tagList(tags)))
		return cmp.Or(checkTags(tags), checkNotSuspended(rec, ref.Tenant))
	})
}

func (b *Builds) change(ctx context.Context, actor fleet.Actor, fn func(lifecycle.BuildRecord) error) error {
	if err := b.db.RecordBuild(ctx, lifecycle.Lease{}, actor, fn); err != nil {
		return err
	}
	return b.db.LoadTemplates(ctx)
}
