package lifecycle

import (
	"context"
	"errors"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/ident"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

// Taking a spare is a create like any other: the attempt is committed, and then the provider is asked
// for a sandbox with the session's labels. So a crash at any point is put right in the same way.

// reserveSpare picks a waiting sandbox of the profile's pool. It returns zero if none will do.
func (c *change) reserveSpare(profile fleet.Profile, toFill bool) fleet.Spare {
	pool, found := c.settings.PoolOf(profile)
	// A setup must see the saved files, and those must not be mixed with an image's.
	mustBeNew := toFill && (profile.Setup != "" || sandbox.IsBuilt(profile.Image))
	if !found || pool.On.Name != c.session.Provider || mustBeNew {
		return fleet.Spare{}
	}
	spare, err := c.tx.OldestWaiting(profile.Name, pool.Recipe)
	if !c.found(err) {
		return fleet.Spare{}
	}
	c.setSpareState(spare, fleet.SpareTaken)
	return spare
}

func (c *change) setSpareState(spare fleet.Spare, state fleet.SpareState) {
	spare.State = state
	spare.Since = c.now
	c.PutSpare(spare)
}

// callCreateOrTake passes over spares that have stopped, gone, or been taken without the database's knowledge.
func (l *sessionLock) callCreateOrTake(prov *settings.Provider, profile fleet.Profile, o order) (sandbox.Remote, error) {
	const mostSpares = 3
	for tried := 1; ; tried++ {
		remote, err := l.callCreate(prov, o)
		refused := errors.Is(err, sandbox.ErrAssigned) || errors.Is(err, sandbox.ErrGone)
		stopped := err == nil && remote.State != sandbox.StateRunning
		if o.spare.ID == "" || !refused && !stopped {
			return remote, err
		}
		unfit := candidate{provider: prov, remote: remote}
		err = l.commit(func(c *change) error {
			c.setSpareState(o.spare, fleet.SpareDiscarding)
			if row, err := c.claim(unfit); stopped && err == nil {
				c.discard(row, "it had stopped while it waited in its pool")
			}
			o.spare = fleet.Spare{}
			if tried < mostSpares {
				o.spare = c.reserveSpare(profile, o.toFill)
			}
			o.attempt = ident.New[fleet.Attempt]("")
			c.beginCreate(o.attempt)
			return nil
		})
		if err != nil {
			return sandbox.Remote{}, errCreateCancelled
		}
		if stopped {
			l.sessions.removals.start(unfit.ref())
		}
	}
}

func assign(ctx context.Context, prov *settings.Provider, spare fleet.Spare, labels sandbox.Labels) (sandbox.Remote, error) {
	ctx, cancel := context.WithTimeout(ctx, settings.CallTimeout)
	defer cancel()
	return prov.Assigner.Assign(ctx, spare.Sandbox.ID, labels)
}

// inheritWarmth gives the session what was done in its sandbox while that was a spare.
// If the record of that is lost, the setup runs again, as it does in any recovered sandbox.
func (c *change) inheritWarmth(ref sandbox.Ref) {
	spare, err := c.tx.SpareAt(ref)
	if !c.found(err) {
		return
	}
	defer c.DeleteSpare(spare.ID)
	if spare.State != fleet.SpareTaken || spare.Profile != c.session.Profile {
		return
	}
	c.session.Setup.HomeLinked = spare.Prepared.HomeLinked
	lacksHome := c.session.E2B.ID != "" && !spare.Prepared.HomeLinked
	if spare.Prepared.Setup.ID != "" && !lacksHome {
		c.session.Setup.Done = true
		c.recordEarlySetup(spare)
	}
}

func (c *change) recordEarlySetup(spare fleet.Spare) {
	early := spare.Prepared.Setup
	run := fleet.CommandRun{
		ID:       early.ID,
		Session:  c.session.Key,
		Sandbox:  spare.Sandbox,
		Actor:    fleet.ActorSystem,
		Line:     early.Line,
		Dir:      workspace.Root,
		Started:  early.Started,
		Finished: early.Finished,
		Timeout:  early.Timeout,
		Printed:  early.Printed,
		State:    fleet.CommandExited,
	}
	c.PutCommand(run)
	c.endCommandStep(run)
	c.noteWork()
	if c.settings.Policy.For(run.Session.Tenant).KeepOutput > 0 {
		output, err := c.tx.SpareOutput(spare.ID)
		c.check(err)
		c.PutOutput(run, output)
	}
	c.because(fleet.BySystem(), func() {
		c.Emit(run.Event(fleet.EventSetupStarted, "that of profile "+string(spare.Profile)+", while the sandbox waited in its pool"))
		c.Emit(run.Event(fleet.EventCommandFinished, "exit code 0"))
	})
}

// recordSpare keeps a spare out of the fleet. One that has no record is left from a lost database, and of no use.
func (c *change) recordSpare(id fleet.SpareID, ref sandbox.Ref) {
	if _, known := c.Spare(id); !known {
		c.setSpareState(fleet.Spare{ID: id, Sandbox: ref}, fleet.SpareDiscarding)
	}
}
