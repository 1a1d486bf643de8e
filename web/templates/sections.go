package templates

import (
	"context"
	"slices"

	"github.com/sandboard/sandboard/internal/auth"
)

// Section is a page of the navigation, by its path.
type Section string

// The sections.
const (
	SectionOverview  Section = "/"
	SectionSessions  Section = "/sessions"
	SectionFailures  Section = "/failures"
	SectionSandboxes Section = "/sandboxes"
	SectionPlans     Section = "/plans"
	SectionEvents    Section = "/events"
	SectionTenants   Section = "/tenants"
	SectionProviders Section = "/providers"
	SectionAudit     Section = "/audit"
	SectionAccess    Section = "/access"
)

type sectionTab struct {
	Section
	name  string
	right auth.Right
}

// topEntry leads to the first of its tabs.
type topEntry struct {
	name string
	tabs []sectionTab
}

var (
	deskEntries = []topEntry{
		{"Overview", []sectionTab{{Section: SectionOverview}}},
		{"Sessions", []sectionTab{{Section: SectionSessions}}},
		{"Failures", []sectionTab{{Section: SectionFailures}}},
	}
	otherEntries = []topEntry{
		{"Fleet", []sectionTab{
			{SectionSandboxes, "Sandboxes", auth.See},
			{SectionProviders, "Providers", auth.See},
			{SectionPlans, "Plans", auth.See},
			{SectionTenants, "Tenants", auth.See},
		}},
		{"Records", []sectionTab{
			{SectionEvents, "Events", auth.See},
			{SectionAudit, "Audit", auth.ReadAudit},
			{SectionAccess, "Access", auth.Manage},
		}},
	}
)

// atTheDesk reports whether the viewer answers customers, and so is spared the fleet's pages.
func atTheDesk(ctx context.Context) bool { return auth.From(ctx).Role == auth.Support }

func topEntries(ctx context.Context) []topEntry {
	return pick(atTheDesk(ctx), deskEntries, slices.Concat(deskEntries, otherEntries))
}

func (e topEntry) has(section Section) bool {
	return slices.ContainsFunc(e.tabs, func(tab sectionTab) bool { return tab.Section == section })
}

// tabsBeside returns the pages that share a section's entry, if the viewer has several of them.
func tabsBeside(ctx context.Context, section Section) []sectionTab {
	for _, entry := range otherEntries {
		tabs := slices.DeleteFunc(slices.Clone(entry.tabs), func(tab sectionTab) bool { return !can(ctx, tab.right) })
		if entry.has(section) && len(tabs) > 1 {
			return tabs
		}
	}
	return nil
}
