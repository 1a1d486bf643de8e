package config

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/ident"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// Policy is the policy block. A nil field keeps its default, because zero has a
// meaning of its own: it turns a rule off.
type Policy struct {
	ScanEvery  *Duration `yaml:"scan_every" doc:"How often each provider is listed."`
	Rules      `yaml:",inline"`
	Tenants    map[fleet.Tenant]Rules `yaml:"tenants" doc:"Overrides, by a tenant's name. Each takes the keys from orphan_grace to template_warm, and inherits those that it leaves out."`
	Brake      Brake                  `yaml:"brake" doc:"An automatic pass that would delete more than both of its limits deletes nothing, and waits for an admin."`
	KeepEvents *Duration              `yaml:"keep_events" doc:"How long events, commands and finished plans are kept. 0s keeps them."`
	KeepAudit  *Duration              `yaml:"keep_audit" doc:"How long the audit, terminals' recordings and erase plans are kept. 0s keeps them."`
}

// Rules are the settings that a tenant may override.
type Rules struct {
	OrphanGrace  *Duration `yaml:"orphan_grace" doc:"How long an orphan or a duplicate is left alone."`
	AutoReap     *bool     `yaml:"auto_reap" doc:"Whether it is then archived and deleted."`
	PauseAfter   *Duration `yaml:"pause_after" doc:"Idle time before a pause. 0s turns that off."`
	ReapAfter    *Duration `yaml:"reap_after" doc:"Idle time before a sandbox is archived and deleted. 0s turns that off."`
	KeepArchives *Duration `yaml:"keep_archives" doc:"The age at which checkpoints expire. 0s keeps them."`
	KeepOutput   *Duration `yaml:"keep_output" doc:"How long output, failures and each step's checkpoint are kept. 0s keeps no output."`
	KeepEnded    *Duration `yaml:"keep_ended" doc:"How long after its end a session is erased. 0s keeps it."`
	MaxLive      *int      `yaml:"max_live" doc:"The most sandboxes that one tenant may have. 0 is no cap."`

	MaxLivePerUser   *int `yaml:"max_live_per_user" doc:"The same for each user that sessions name."`
	CreatesPerMinute *int `yaml:"creates_per_minute" doc:"How fast a tenant may ask each replica for new sandboxes. 0 is no bound."`

	CheckpointAfter  *Duration `yaml:"checkpoint_after" doc:"Quiet time before work that is no step is saved. 0s turns off steps' checkpoints too, but not archives."`
	CheckpointBudget *Size     `yaml:"checkpoint_budget" doc:"What a session's automatic checkpoints may take, on top of one whole workspace. 0 is no cap."`

	Profile  *fleet.ProfileName    `yaml:"profile" doc:"The profile of new sessions that name none. Default: base, if there is one."`
	Provider *sandbox.ProviderName `yaml:"provider" doc:"The provider of a tenant's new sessions. It is only for an entry of tenants."`

	TemplateImages *[]string `yaml:"template_images" doc:"Patterns such as python:* for the images that template builds may start from. Those of the tenant's provider and profiles are always permitted."`
	TemplateWarm   *int      `yaml:"template_warm" doc:"The pool of each of a tenant's three newest template tags."`
}

// Brake is [fleet.Brake] as it is written.
type Brake struct {
	Floor *int     `yaml:"floor" doc:"A number of sandboxes."`
	Share *float64 `yaml:"share" doc:"A share of the fleet."`
}

// InForce lays the block over the defaults, and each tenant's rules over that.
func (p Policy) InForce() fleet.Policy {
	policy := fleet.DefaultPolicy()
	override(&policy.ScanEvery, (*time.Duration)(p.ScanEvery))
	override(&policy.KeepEvents, (*time.Duration)(p.KeepEvents))
	override(&policy.KeepAudit, (*time.Duration)(p.KeepAudit))
	override(&policy.Brake.Floor, p.Brake.Floor)
	override(&policy.Brake.Share, p.Brake.Share)
	policy.Rules = p.over(policy.Rules)
	if len(p.Tenants) > 0 {
		policy.Tenants = map[fleet.Tenant]fleet.Rules{}
	}
	for tenant, rules := range p.Tenants {
		policy.Tenants[tenant] = rules.over(policy.Rules)
	}
	return policy
}

func (r Rules) over(rules fleet.Rules) fleet.Rules {
	override(&rules.OrphanGrace, (*time.Duration)(r.OrphanGrace))
	override(&rules.AutoReap, r.AutoReap)
	override(&rules.PauseAfter, (*time.Duration)(r.PauseAfter))
	override(&rules.ReapAfter, (*time.Duration)(r.ReapAfter))
	override(&rules.KeepArchives, (*time.Duration)(r.KeepArchives))
	override(&rules.KeepOutput, (*time.Duration)(r.KeepOutput))
	override(&rules.KeepEnded, (*time.Duration)(r.KeepEnded))
	override(&rules.Profile, r.Profile)
	override(&rules.Provider, r.Provider)
	override(&rules.TemplateImages, r.TemplateImages)
	override(&rules.TemplateWarm, r.TemplateWarm)
	override(&rules.MaxLive, r.MaxLive)
	override(&rules.MaxLivePerUser, r.MaxLivePerUser)
	override(&rules.CreatesPerMinute, r.CreatesPerMinute)
	override(&rules.CheckpointAfter, (*time.Duration)(r.CheckpointAfter))
	override(&rules.CheckpointBudget, (*int64)(r.CheckpointBudget))
	return rules
}

func override[T any](setting, with *T) {
	if with != nil {
		*setting = *with
	}
}

func (p Policy) validate() error {
	policy := p.InForce()
	problems := []error{
		require(policy.ScanEvery > 0, "policy.scan_every must be positive"),
		checkLimits("policy", policy.Rules),
		require(policy.Brake.Floor >= 0, "policy.brake.floor may not be negative"),
		require(policy.Brake.Share >= 0 && policy.Brake.Share <= 1, "policy.brake.share must be between 0 and 1, such as 0.25 for a quarter"),
	}
	for _, tenant := range slices.Sorted(maps.Keys(p.Tenants)) {
		problems = append(problems,
			ident.Check("policy.tenants: tenant", string(tenant)),
			checkLimits("policy.tenants."+string(tenant), policy.For(tenant)))
	}
	return errors.Join(problems...)
}

func checkLimits(key string, rules fleet.Rules) error {
	check := func(limit fleet.Limit, value int) error {
		return require(value >= 0, fmt.Sprintf("%s.%s may not be negative", key, limit))
	}
	return errors.Join(
		check(fleet.LimitLive, rules.MaxLive),
		check(fleet.LimitLivePerUser, rules.MaxLivePerUser),
		check(fleet.LimitCreates, rules.CreatesPerMinute),
		require(rules.TemplateWarm >= 0 && rules.TemplateWarm <= fleet.MaxWarm, fmt.Sprintf("%s.template_warm must be between 0 and %d", key, fleet.MaxWarm)),
		require(!slices.ContainsFunc(rules.TemplateImages, isBadPattern), key+".template_images has a malformed pattern; one looks like \"python:*\""),
	)
}

func isBadPattern(pattern string) bool {
	_, err := path.Match(pattern, "")
	return err != nil || pattern == ""
}

func require(ok bool, problem string) error {
	if ok {
		return nil
	}
	return errors.New(problem)
}
