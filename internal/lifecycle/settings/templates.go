package settings

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// Templates is this replica's copy of what tenants have built. All versions of the configuration share one.
type Templates struct {
	// Loading is held from a read of the database until its result is stored.
	Loading sync.Mutex
	loaded  atomic.Pointer[loadedTemplates]
}

type loadedTemplates struct {
	revision fleet.Revision
	byName   map[fleet.ProfileName]Template
}

// Template is one tag, unsealed.
type Template struct {
	fleet.TemplateRef
	fleet.Built
	Runs fleet.Launch
	// recent ones may have a pool.
	recent bool
}

func (t *Templates) load() loadedTemplates { return *cmp.Or(t.loaded.Load(), &loadedTemplates{}) }

// Revision is that of the copy.
func (t *Templates) Revision() fleet.Revision { return t.load().revision }

// Named finds a template by its profile's name.
func (t *Templates) Named(name fleet.ProfileName) (Template, bool) {
	template, found := t.load().byName[name]
	return template, found
}

// Find finds a tag that has not been deleted. A build's id stands for a tag that it has.
func (t *Templates) Find(ref fleet.TemplateRef) (Template, bool) {
	if template, found := t.Named(ref.Profile()); found {
		return template, !template.Retired
	}
	for _, template := range t.All() {
		if template.Tenant == ref.Tenant && template.Name == ref.Name && string(template.Build) == string(ref.Tag) {
			return template, !template.Retired
		}
	}
	return Template{}, false
}

// All returns every tag, in the order of their names.
func (t *Templates) All() []Template {
	return slices.SortedFunc(maps.Values(t.load().byName), func(a, b Template) int { return cmp.Compare(a.Profile(), b.Profile()) })
}

// Store replaces the copy. A tag that cannot be unsealed is left out, so that nothing runs with half of its settings.
func (t *Templates) Store(revision fleet.Revision, all []fleet.Template, sealer fleet.Sealer) {
	var tags []Template
	for _, template := range all {
		for tag, built := range template.Tags {
			one := Template{TemplateRef: fleet.TemplateRef{Tenant: template.Tenant, Name: template.Name, Tag: tag}, Built: built}
			if plain, err := sealer.Open(template.Tenant, built.Launch); err == nil && json.Unmarshal(plain, &one.Runs) == nil {
				tags = append(tags, one)
			}
		}
	}
	slices.SortFunc(tags, func(a, b Template) int {
		return cmp.Or(b.Created.Compare(a.Created), cmp.Compare(a.Profile(), b.Profile()))
	})
	loaded := &loadedTemplates{revision: revision, byName: map[fleet.ProfileName]Template{}}
	recent := map[fleet.Tenant]int{}
	for _, one := range tags {
		if !one.Retired && recent[one.Tenant] < fleet.WarmTemplates {
			recent[one.Tenant]++
			one.recent = true
		}
		loaded.byName[one.Profile()] = one
	}
	t.loaded.Store(loaded)
}

// Parent returns the configured profile whose rules and limits hold for a tenant's builds from it.
func (v *Version) Parent(tenant fleet.Tenant, from fleet.ProfileName) fleet.Profile {
	if from == "" {
		return v.defaultProfile(tenant)
	}
	parent, _ := v.profiles().configured(tenant, from) // One that has been removed allows nothing.
	return parent
}

// ProfileOf lays a template over its parent as that is now, so that a reload holds for it too.
func (v *Version) ProfileOf(template Template) fleet.Profile {
	parent := v.Parent(template.Tenant, template.From)
	profile := fleet.Profile{
		Name:         template.Profile(),
		Provider:     template.Provider,
		Env:          Overlay(parent.Env, template.Runs.Env),
		Outbound:     parent.Outbound,
		Dir:          template.Runs.Dir,
		Start:        template.Runs.Start,
		Ready:        template.Runs.Ready,
		ReadyTimeout: template.Runs.ReadyTimeout,
		Tenants:      fleet.TenantLimit{template.Tenant},
	}
	if parent.Provider == template.Provider {
		profile.Shape = parent.Shape
		profile.CostPerHour = parent.CostPerHour
	}
	var most sandbox.Shape
	if prov := v.Provider(template.Provider); prov != nil {
		most = prov.Make(profile.Shape).Shape
	}
	profile.Image = template.Image
	profile.CPUs = atMost(template.CPUs, most.CPUs)
	profile.Memory = atMost(template.Memory, most.Memory)
	if template.recent {
		profile.Warm = v.Policy.For(template.Tenant).TemplateWarm
	}
	return profile
}

// atMost takes zero for no wish, and for no limit.
func atMost[T int64 | float64](wish, limit T) T {
	return min(cmp.Or(wish, limit), cmp.Or(limit, wish))
}

// AllProfiles returns the configured profiles, and then those of the templates.
func (v *Version) AllProfiles() []fleet.Profile {
	all := slices.Clone(v.Profiles)
	for _, template := range v.Templates.All() {
		if !template.Retired {
			all = append(all, v.ProfileOf(template))
		}
	}
	return all
}
