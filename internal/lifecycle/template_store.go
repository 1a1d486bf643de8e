package lifecycle

import (
	"context"
	"fmt"
	"slices"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/ident"
)

// BuildRecord is what builds may record. It has no session.
type BuildRecord interface {
	View
	// Build returns a record, and whether there is one.
	Build(id fleet.BuildID) (fleet.Build, bool)
	CountUnfinishedBuilds(tenant fleet.Tenant) int
	PutBuild(build fleet.Build)
	TemplatesOf(tenant fleet.Tenant) []fleet.Template
	// ChangeTemplate dates a template and writes it. The checkpoint store gets its copy soon after.
	ChangeTemplate(template fleet.Template)
	IsSuspended(tenant fleet.Tenant) bool
}

// RecordBuild commits what fn records of builds and templates.
func (d *DB) RecordBuild(ctx context.Context, lease Lease, actor fleet.Actor, fn func(BuildRecord) error) error {
	_, err := d.commitUnder(ctx, lease.held, fleet.SessionKey{}, fleet.Cause{Actor: actor}, func(c *change) error { return fn(c) })
	return err
}

func (c *change) Build(id fleet.BuildID) (fleet.Build, bool) {
	build, err := c.tx.Build(id)
	return build, c.found(err)
}

func (c *change) CountUnfinishedBuilds(tenant fleet.Tenant) int {
	n, err := c.tx.CountUnfinishedBuilds(tenant)
	c.check(err)
	return n
}

func (c *change) PutBuild(build fleet.Build) { c.check(c.tx.PutBuild(build)) }

func (c *change) TemplatesOf(tenant fleet.Tenant) []fleet.Template {
	all, err := c.tx.TemplatesOf(tenant)
	c.check(err)
	return all
}

func (c *change) IsSuspended(tenant fleet.Tenant) bool {
	id, err := c.tx.SuspensionOf(fleet.SessionKey{Tenant: tenant}, "")
	c.check(err)
	return id != ""
}

func (c *change) ChangeTemplate(template fleet.Template) {
	template.Changed = fleet.Later(c.now, template.Changed.Add(1))
	c.putTemplate(template)
	in := c.Installation()
	in.UnsharedTemplates++
	c.PutInstallation(in)
}

func (c *change) putTemplate(template fleet.Template) {
	c.check(c.tx.PutTemplate(template))
	in := c.Installation()
	in.Templates = ident.New[fleet.Revision]("")
	c.PutInstallation(in)
}

// LoadTemplates brings this replica's copy up to date.
func (d *DB) LoadTemplates(ctx context.Context) error {
	templates := d.settings.Load().Templates
	templates.Loading.Lock()
	defer templates.Loading.Unlock()
	in, err := d.Installation(ctx)
	if err != nil || in.Templates == templates.Revision() {
		return err
	}
	all, err := d.Templates(ctx)
	if err == nil {
		templates.Store(in.Templates, all, d.settings.Sealer)
	}
	return err
}

// loadTemplateOf covers a session whose template another replica has only just built.
func (d *DB) loadTemplateOf(ctx context.Context, session fleet.Session) error {
	if _, found := d.settings.Load().Templates.Named(session.Profile); found || !session.Profile.IsBuilt() {
		return nil
	}
	return d.LoadTemplates(ctx)
}

// takeInTemplates gives the database those of which the store has a later copy.
func (g *RollbackGuard) takeInTemplates(ctx context.Context, lease fleet.Lease) error {
	stored, err := g.checkpointStore.ReadTemplates(ctx, g.deployment)
	if err != nil {
		return fmt.Errorf("read the templates: %w", err)
	}
	if len(stored) == 0 {
		return nil
	}
	_, err = g.db.commitUnder(ctx, lease, fleet.SessionKey{}, fleet.BySystem(), func(c *change) error {
		own := map[fleet.Tenant][]fleet.Template{}
		for _, template := range stored {
			if _, read := own[template.Tenant]; !read {
				own[template.Tenant] = c.TemplatesOf(template.Tenant)
			}
			isAsNew := func(other fleet.Template) bool {
				return other.Name == template.Name && !other.Changed.Before(template.Changed)
			}
			if !slices.ContainsFunc(own[template.Tenant], isAsNew) {
				c.putTemplate(template)
			}
		}
		return nil
	})
	return err
}

// shareTemplates writes them all, so it must follow takeInTemplates. More changes may come meanwhile.
func (g *RollbackGuard) shareTemplates(ctx context.Context, lease fleet.Lease, changes int) error {
	all, err := g.db.Templates(ctx)
	if err != nil {
		return err
	}
	if err := g.checkpointStore.WriteTemplates(ctx, g.deployment, all); err != nil {
		return err
	}
	_, err = g.db.commitUnder(ctx, lease, fleet.SessionKey{}, fleet.BySystem(), func(c *change) error {
		in := c.Installation()
		in.UnsharedTemplates = max(in.UnsharedTemplates-changes, 0)
		return c.tx.PutInstallation(in)
	})
	return err
}
