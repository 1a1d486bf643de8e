package builds

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle"
	"github.com/sandboard/sandboard/internal/lifecycle/phrase"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
	"github.com/sandboard/sandboard/internal/sandbox"
)

var errTooLong = errors.New("the build has taken " + phrase.Duration(fleet.MaxBuildTime) + ", which is the limit")

// builder is one run of a build. After a crash another begins, and finds the finished steps in the cache.
type builder struct {
	*Builds
	build    fleet.Build
	log      *buildLog
	provider *settings.Provider
	// profile has the limits and the rules of each step. Its parent has the name of the rules.
	profile fleet.Profile
	parent  fleet.Profile

	image  sandbox.Image
	launch fleet.Launch
	user   string
	// forced means that a step has skipped the cache, and so must all after it.
	forced bool
}

// run records the build's result, unless it is itself cut short.
func (b *Builds) run(ctx context.Context, lease lifecycle.Lease, build fleet.Build) error {
	timed, cancel := context.WithTimeoutCause(ctx, build.Changed.Add(fleet.MaxBuildTime).Sub(b.now()), errTooLong)
	defer cancel()
	working, stop := context.WithCancelCause(timed)
	defer stop(nil)
	log := newLog(build.Log, b.now)
	flushed := b.jobs.Spawn(func(context.Context) error {
		stop(b.follow(working, lease, build.ID, log))
		return nil
	})
	built, failure := (&builder{Builds: b, build: build, log: log}).make(working)
	if failure != nil && working.Err() != nil {
		failure = context.Cause(working)
	}
	stop(nil)
	<-flushed
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if failure == nil {
		failure = b.finish(ctx, lease, build, log, built)
	}
	if failure != nil {
		return b.fail(ctx, lease, build, log, failure)
	}
	return cmp.Or(b.db.LoadTemplates(ctx), b.guard.WriteMark(ctx))
}

func (b *Builds) finish(ctx context.Context, lease lifecycle.Lease, build fleet.Build, log *buildLog, built fleet.Built) error {
	ref := fleet.TemplateRef{Tenant: build.Tenant, Name: build.Name}
	log.say(fleet.LogInfo, "The template is ready.")
	return b.db.RecordBuild(ctx, lease, fleet.Actor{Name: build.Actor}, func(rec lifecycle.BuildRecord) error {
		template, err := withTags(rec, ref, build.Tags, built)
		rec.ChangeTemplate(template)
		rec.PutBuild(ended(build, fleet.BuildReady, rec, log))
		rec.Emit(templateEvent(fleet.EventTemplateBuilt, ref, "as "+tagList(build.Tags)))
		return err
	})
}

func (b *Builds) fail(ctx context.Context, lease lifecycle.Lease, build fleet.Build, log *buildLog, why error) error {
	message := why.Error()
	if errs.CodeOf(why) == errs.CodeProviderUnavailable {
		message += ". Try again."
	}
	build.Failure = log.say(fleet.LogError, message)
	return b.db.RecordBuild(ctx, lease, fleet.Actor{Name: build.Actor}, func(rec lifecycle.BuildRecord) error {
		rec.PutBuild(ended(build, fleet.BuildFailed, rec, log))
		ref := fleet.TemplateRef{Tenant: build.Tenant, Name: build.Name}
		rec.Emit(templateEvent(fleet.EventTemplateFailed, ref, "at step "+string(build.Failure.Stage)))
		return nil
	})
}

func ended(build fleet.Build, state fleet.BuildState, rec lifecycle.View, log *buildLog) fleet.Build {
	build.State = state
	build.Changed = rec.Now()
	build.Request = ""
	build.Log = log.entries()
	return build
}

func (r *builder) make(ctx context.Context) (built fleet.Built, _ error) {
	r.log.begin(fleet.StageBase)
	var req fleet.BuildRequest
	plain, err := r.settings.Sealer.Open(r.build.Tenant, r.build.Request)
	if err := cmp.Or(err, json.Unmarshal(plain, &req), r.db.LoadTemplates(ctx)); err != nil {
		return built, err
	}
	start, err := r.baseOf(r.build.Tenant, req)
	if err != nil {
		return built, err
	}
	built = fleet.Built{Build: r.build.ID, Provider: start.provider.Name, From: start.from, CPUs: r.build.CPUs, Memory: r.build.Memory}
	r.confine(start, built)
	r.forced = req.Force
	if err := r.prepareBase(ctx, start); err != nil {
		return built, err
	}
	for i, step := range req.Steps {
		r.log.begin(fleet.Stage(strconv.Itoa(i + 1)))
		r.forced = r.forced || step.Force
		if err := r.apply(ctx, step); err != nil {
			return built, err
		}
	}
	r.log.begin(fleet.StageFinalize)
	if err := r.finalize(ctx, req); err != nil {
		return built, err
	}
	built.Image = r.image.Name
	built.Created = r.now()
	plain, _ = json.Marshal(r.launch) // Strings always marshal.
	built.Launch, err = r.settings.Sealer.Seal(r.build.Tenant, plain)
	return built, err
}

// confine gives the build the limits that its template's sandboxes will have.
func (r *builder) confine(start base, built fleet.Built) {
	in := r.settings.Load()
	r.provider = start.provider
	r.parent = in.Parent(r.build.Tenant, start.from)
	r.profile = in.ProfileOf(settings.Template{TemplateRef: fleet.TemplateRef{Tenant: r.build.Tenant}, Built: built})
	r.launch = start.launch
	var lowered []string
	if r.profile.CPUs < built.CPUs {
		lowered = append(lowered, fmt.Sprintf("%g CPUs", r.profile.CPUs))
	}
	if r.profile.Memory < built.Memory {
		lowered = append(lowered, humanize.IBytes(uint64(r.profile.Memory))+" of memory") //nolint:gosec // It is positive.
	}
	if len(lowered) > 0 {
		r.log.say(fleet.LogWarn, "The tenant's limit is "+strings.Join(lowered, " and ")+", so the template gets that.")
	}
}
