package pool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle"
	"github.com/sandboard/sandboard/internal/lifecycle/background"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
	"github.com/sandboard/sandboard/internal/lifecycle/work"
	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// The wait after a failure doubles from the first to the last.
const (
	firstRetry = 5 * time.Second
	lastRetry  = 10 * time.Minute
)

// shownOutput is how much of a failed setup's output its alarm keeps.
const shownOutput = 2 << 10

// errNotWanted means that the pool is full, has changed, or waits out a failure.
var errNotWanted = errors.New("the pool needs no sandbox now")

// refill starts the workers of a pool that lacks sandboxes. Each has a lease, so replicas share the pace.
func (p *Pools) refill(count census, in fleet.Installation, started *background.Started) {
	if count.waiting+count.making >= count.Warm || waitsOutFailure(in, count.Pool, p.now()) {
		return
	}
	for worker := range makingAtOnce {
		name := fmt.Sprintf("refill/%s/%d", count.Name, worker)
		started.Add(p.jobs.Start(name, func(ctx context.Context) error {
			return p.db.IfLeaseFree(ctx, name, func(ctx context.Context, _ lifecycle.Lease) (err error) {
				for err == nil {
					err = p.makeOne(ctx, count.Pool)
				}
				if errors.Is(err, errNotWanted) {
					return nil
				}
				return err
			})
		}))
	}
}

func waitsOutFailure(in fleet.Installation, pool settings.Pool, now time.Time) bool {
	failure := in.Pools[pool.Name]
	return failure.Recipe == pool.Recipe && now.Before(failure.RetryAt)
}

// admit decides inside the transaction that records a new spare, so that a pool never overfills.
func (p *Pools) admit(rec lifecycle.SpareRecord, pool settings.Pool) error {
	profile, _ := p.settings.Profiles().Named(pool.Name)
	now, _ := p.settings.Load().PoolOf(profile)
	in := rec.Installation()
	_, cordoned := in.Cordons[pool.On.Name]
	full := rec.CountSpares(pool.Name, pool.Recipe) >= now.Warm
	if now.Recipe != pool.Recipe || cordoned || full || waitsOutFailure(in, pool, rec.Now()) {
		return errNotWanted
	}
	return nil
}

func (p *Pools) makeOne(ctx context.Context, pool settings.Pool) error {
	var setup work.Unowned
	order := Order{
		Provider: pool.On,
		Profile:  pool.Name,
		Request:  sandbox.CreateRequest{Shape: pool.Shape},
		recipe:   pool.Recipe,
		admit:    func(rec lifecycle.SpareRecord) error { return p.admit(rec, pool) },
	}
	err := p.withSpare(ctx, order, func(ctx context.Context, lease lifecycle.Lease, spare fleet.Spare) (err error) {
		if setup, err = p.prepare(ctx, pool, &spare); err != nil {
			return err
		}
		return p.db.RecordSpares(ctx, lease, func(rec lifecycle.SpareRecord) error {
			if stored, _ := rec.Spare(spare.ID); stored.State != fleet.SpareMaking {
				return errNotWanted
			}
			spare.State = fleet.SpareWaiting
			spare.Since = rec.Now()
			rec.PutSpare(spare)
			rec.PutSpareOutput(spare.ID, setup.Output)
			if endAlarm(rec, pool.Name) {
				rec.Emit(poolEvent(fleet.EventPoolWorking, pool, ""))
			}
			return nil
		})
	})
	if err == nil || errors.Is(err, errNotWanted) || errors.Is(err, fleet.ErrLeaseLost) || ctx.Err() != nil {
		return err
	}
	return cmp.Or(p.raiseAlarm(ctx, pool, err, setup.Output), errNotWanted)
}

// prepare does all that a session would otherwise wait for.
func (p *Pools) prepare(ctx context.Context, pool settings.Pool, spare *fleet.Spare) (setup work.Unowned, err error) {
	if linker := pool.On.HomeLinker; linker != nil {
		linking, cancel := context.WithTimeout(ctx, settings.ChangeTimeout)
		defer cancel()
		// Only E2B's clients need this. If it fails, they try again themselves.
		spare.Prepared.HomeLinked = linker.LinkHome(linking, spare.Sandbox.ID) == nil
	}
	if pool.Setup == "" {
		return setup, p.connect(ctx, pool.On, spare.Sandbox.ID)
	}
	if setup, err = p.commands.SetUpSpare(ctx, pool.Profile, spare.Sandbox); err != nil {
		return setup, err
	}
	if failure := setup.Run.Failure(); failure != "" {
		return setup, errors.New("its setup failed: " + failure)
	}
	run := setup.Run
	spare.Prepared.Setup = fleet.EarlyRun{
		ID:       run.ID,
		Line:     run.Line,
		Started:  run.Started,
		Finished: run.Finished,
		Timeout:  run.Timeout,
		Printed:  run.Printed,
	}
	return setup, nil
}

func (p *Pools) raiseAlarm(ctx context.Context, pool settings.Pool, failure error, output []process.Chunk) error {
	var printed []byte
	for _, chunk := range output {
		printed = append(printed, chunk.Data...)
	}
	return p.db.RecordSpares(ctx, lifecycle.Lease{}, func(rec lifecycle.SpareRecord) error {
		in := rec.Installation()
		if waitsOutFailure(in, pool, rec.Now()) {
			return nil // The other worker has met the same.
		}
		alarm := in.Pools[pool.Name]
		if alarm.Recipe != pool.Recipe {
			alarm = fleet.PoolFailure{Recipe: pool.Recipe, Since: rec.Now()}
			rec.Emit(poolEvent(fleet.EventPoolFailing, pool, ", and "+failure.Error()))
		}
		alarm.Problem = background.NextProblem(alarm.Problem, failure, rec.Now(), firstRetry, lastRetry)
		alarm.Output = strings.ToValidUTF8(string(printed[max(len(printed)-shownOutput, 0):]), "")
		if in.Pools == nil {
			in.Pools = map[fleet.ProfileName]fleet.PoolFailure{}
		}
		in.Pools[pool.Name] = alarm
		rec.PutInstallation(in)
		return nil
	})
}

// endAlarm reports whether there was one.
func endAlarm(rec lifecycle.SpareRecord, name fleet.ProfileName) bool {
	in := rec.Installation()
	_, stood := in.Pools[name]
	if stood {
		delete(in.Pools, name)
		rec.PutInstallation(in)
	}
	return stood
}

func poolEvent(kind fleet.EventType, pool settings.Pool, more string) fleet.Event {
	return fleet.Event{Type: kind, Sandbox: sandbox.Ref{Provider: pool.On.Name}, Detail: "it is that of profile " + string(pool.Name) + more}
}
