package builds

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
	"github.com/sandboard/sandboard/internal/sandbox"
)

const (
	// CollectEvery is how often unused images are looked for.
	CollectEvery = 10 * time.Minute
	// keepUnused is how long a step stays in the cache, a log stays, and a renewal onto a new build can be undone.
	keepUnused = 7 * 24 * time.Hour
)

// Collect deletes the images, uploads and logs that nothing needs any more.
func (b *Builds) Collect(ctx context.Context) error {
	builds := func(prov *settings.Provider) bool { return prov.Builder != nil }
	if !slices.ContainsFunc(b.settings.Providers(), builds) {
		return nil
	}
	return b.db.IfLeaseFree(ctx, "collect builds", func(ctx context.Context, lease lifecycle.Lease) error {
		now := b.now()
		return errors.Join(
			b.db.PruneBuilds(ctx, now.Add(-keepUnused), now.Add(-fleet.MaxBuildTime)),
			b.store.CollectBuildFiles(ctx, b.deployment, now),
			b.collectImages(ctx, lease),
		)
	})
}

func (b *Builds) collectImages(ctx context.Context, lease lifecycle.Lease) error {
	review, err := b.guard.Review(ctx)
	if err != nil {
		return err
	}
	// A database that is old or new may not know which sessions have a template.
	in, err := b.db.Installation(ctx)
	if err != nil || review.Open() || in.StoreUnread || len(in.Missing) > 0 {
		return err
	}
	all, err := b.db.Templates(ctx)
	if err != nil {
		return err
	}
	keep := map[string]bool{}
	for _, template := range all {
		for _, built := range template.Tags {
			keep[built.Image] = true
		}
	}
	failures := []error{b.dropRetired(ctx, lease, all)}
	for _, prov := range b.settings.Providers() {
		if prov.Builder != nil {
			failures = append(failures, prov.Builder.CollectImages(ctx, sandbox.BuiltImages(b.owner()), keep, b.now().Add(-keepUnused)))
		}
	}
	return errors.Join(failures...)
}

// dropRetired forgets the deleted tags that no session has.
func (b *Builds) dropRetired(ctx context.Context, lease lifecycle.Lease, all []fleet.Template) error {
	all = slices.DeleteFunc(slices.Clone(all), func(t fleet.Template) bool {
		// A session may have been given the tag just as it was deleted.
		return len(t.Offered()) == len(t.Tags) || b.now().Sub(t.Changed) < CollectEvery
	})
	if len(all) == 0 {
		return nil
	}
	inUse, err := b.db.BuiltProfilesInUse(ctx)
	if err != nil {
		return err
	}
	return b.db.RecordBuild(ctx, lease, fleet.BySystem().Actor, func(rec lifecycle.BuildRecord) error {
		for _, seen := range all {
			ref := fleet.TemplateRef{Tenant: seen.Tenant, Name: seen.Name}
			template, _ := templateOf(rec, ref)
			maps.DeleteFunc(template.Tags, func(tag fleet.Tag, built fleet.Built) bool {
				ref.Tag = tag
				return built.Retired && !slices.Contains(inUse, ref.Profile())
			})
			if template.Changed.Equal(seen.Changed) && len(template.Tags) < len(seen.Tags) {
				rec.ChangeTemplate(template)
			}
		}
		return nil
	})
}
