package simulation

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

// files is a state of a workspace.
type files map[workspace.Path]string

// oracle judges the engine as its users would. It knows what people asked for, what they were answered and shown,
// and what the providers really hold. It reads no event and knows none of the engine's rules.
//
// A caller must get the files that the last caller left. Anything else needs an excuse, which only a person or a
// provider can give, and the caller must be told of it.
type oracle struct {
	memory  *providertest.Memory
	violate func(format string, args ...any)
	// keepArchives is how long the admin has chosen to keep the files of a session that has no sandbox.
	keepArchives time.Duration

	mu       sync.Mutex
	accounts map[fleet.SessionKey]*account
	// stored holds the sandbox of each write that was acknowledged. Other writes may or may not have happened, so
	// comparisons leave them out.
	stored map[workspace.Path]sandbox.ID
	// unsure holds the files that were rewound one by one, which other callers can meet halfway.
	unsure map[workspace.Path]bool
	// listed holds every checkpoint that has been shown, and everSaved every file in those.
	listed    map[fleet.CheckpointID]fleet.Checkpoint
	everSaved map[workspace.Path]bool
}

// account is what one session's users have been told.
type account struct {
	// shown, sandbox and generation are what the last caller got. The generation is zero before the first.
	shown      files
	sandbox    sandbox.ID
	generation int64
	visits     int
	// due is what the next caller must get, unless there is an excuse.
	due files
	// saved is the latest state that was shown as saved. No loss goes back beyond it.
	saved files
	// past holds every state that the workspace has been in.
	past    []files
	excuses []*excuse
	// forgotten means that the database was replaced since the last caller.
	forgotten bool
	// bareSince is when the session came to have no sandbox, and zero while it has one.
	bareSince time.Time

	decisions
}

// excuse is a reason why a caller may get other files than are due.
type excuse struct {
	why  string
	kind excuseKind
	to   files
	// over reports that the cause can have no further effect. The next visit after that uses the excuse up.
	over func() bool
}

type excuseKind int

const (
	// swapped allows exactly the files that were asked for.
	swapped excuseKind = iota
	// halfSwapped allows any mix of the files that were asked for and those that were there.
	halfSwapped
	// lost allows an older state, back to the one that was saved.
	lost
	// givenUp allows any older state, because a person gave up the checkpoints too.
	givenUp
)

func atOnce() bool { return true }
func never() bool  { return false }

func newOracle(memory *providertest.Memory, keepArchives time.Duration, violate func(string, ...any)) *oracle {
	return &oracle{
		memory:       memory,
		violate:      violate,
		keepArchives: keepArchives,
		accounts:     map[fleet.SessionKey]*account{},
		stored:       map[workspace.Path]sandbox.ID{},
		unsure:       map[workspace.Path]bool{},
		listed:       map[fleet.CheckpointID]fleet.Checkpoint{},
		everSaved:    map[workspace.Path]bool{},
	}
}

// with runs use on a session's account, under the oracle's lock.
func (o *oracle) with(key fleet.SessionKey, use func(*account)) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.accounts[key] == nil {
		o.accounts[key] = &account{past: []files{{}}}
	}
	use(o.accounts[key])
}

// withOwner is [oracle.with] for the session whose labels a sandbox has.
func (o *oracle) withOwner(id sandbox.ID, use func(fleet.SessionKey, *account)) {
	if key, ours := deployment.Owner(remoteOf(o.memory, id).Labels); ours {
		o.with(key, func(a *account) { use(key, a) })
	}
}

// within reports whether b has every acknowledged file of a.
func (o *oracle) within(a, b files) bool {
	for path, content := range a {
		if o.stored[path] != "" && !o.unsure[path] && b[path] != content {
			return false
		}
	}
	return true
}

func (o *oracle) same(a, b files) bool { return o.within(a, b) && o.within(b, a) }

func union(a, b files) files {
	both := files{}
	maps.Copy(both, a)
	maps.Copy(both, b)
	return both
}

func common(a, b files) files {
	both := maps.Clone(a)
	maps.DeleteFunc(both, func(path workspace.Path, content string) bool { return b[path] != content })
	return both
}

func (f files) names() []workspace.Path { return slices.Sorted(maps.Keys(f)) }

// visit begins a call that is given the session's sandbox. The function that it returns judges a successful answer,
// along with the file that the call wrote, if any.
func (o *oracle) visit(key fleet.SessionKey) (answered func(fleet.Resolution, workspace.Path)) {
	var spent []*excuse
	var ended bool
	o.with(key, func(a *account) {
		spent = slices.DeleteFunc(slices.Clone(a.excuses), func(e *excuse) bool { return !e.over() })
		ended = a.ended
	})
	return func(res fleet.Resolution, wrote workspace.Path) {
		o.with(key, func(a *account) {
			if ended {
				o.violate("%s has ended, and took work in %s", key, res.Sandbox.ID)
				return
			}
			// The provider has taken the sandbox away since the engine last asked, so the caller sees no files.
			if remoteOf(o.memory, res.Sandbox.ID).State != sandbox.StateRunning {
				return
			}
			got := files(o.memory.Contents(res.Sandbox.ID))
			o.judge(key, a, got, res)
			if wrote != "" {
				o.stored[wrote] = res.Sandbox.ID
				if got[wrote] != contentOf(wrote) && !o.unsure[wrote] {
					o.violate("%s was acknowledged, and is not in %s", wrote, res.Sandbox.ID)
				}
			}
			a.shown, a.due, a.sandbox, a.generation = got, got, res.Sandbox.ID, res.Generation
			a.visits++
			a.forgotten = false
			a.past = append(a.past, got)
			a.excuses = slices.DeleteFunc(a.excuses, func(e *excuse) bool { return slices.Contains(spent, e) })
			a.hold.protect(res.Sandbox.ID)
		})
	}
}

func (o *oracle) judge(key fleet.SessionKey, a *account, got files, res fleet.Resolution) {
	if !o.same(got, a.due) && !o.excused(a, got) {
		var whys []string
		for _, e := range a.excuses {
			whys = append(whys, e.why)
		}
		o.violate("%s got %v (%s), in place of %v; %v were saved, and what happened was %q",
			key, got.names(), res.Outcome, a.due.names(), a.saved.names(), whys)
	}
	told := res.Generation != a.generation || res.Outcome == fleet.Restored || res.Outcome == fleet.Replaced
	// If the database is gone and nothing was saved, no record is left that this sandbox is not the first.
	told = told || res.Outcome == fleet.Created && a.forgotten && len(a.saved) == 0
	if !told && !o.same(got, a.shown) {
		o.violate("%s got %v in place of %v, and was told only %q, with the same generation",
			key, got.names(), a.shown.names(), res.Outcome)
	}
}

// excused reports whether an excuse explains the files, and notes what is saved from then on.
func (o *oracle) excused(a *account, got files) bool {
	older := o.within(got, union(a.due, a.saved)) &&
		slices.ContainsFunc(a.past, func(state files) bool { return o.same(state, got) })
	var floors []files
	for _, e := range a.excuses {
		switch {
		case e.kind == swapped && o.same(got, e.to):
			floors = append(floors, e.to)
		case e.kind == halfSwapped && o.within(common(a.due, e.to), got) && o.within(got, union(a.due, e.to)):
			floors = append(floors, a.saved)
		case e.kind == lost && older && o.within(a.saved, got):
			floors = append(floors, a.saved)
		case e.kind == givenUp && older:
			floors = append(floors, nil)
		}
	}
	if len(floors) == 0 {
		return false
	}
	// Of several explanations, any may be the true one.
	a.saved = floors[0]
	for _, floor := range floors {
		a.saved = common(a.saved, floor)
	}
	if slices.ContainsFunc(a.excuses, func(e *excuse) bool { return e.kind == givenUp }) {
		a.saved = nil
	}
	return true
}

func (o *oracle) excuse(key fleet.SessionKey, e excuse) {
	o.with(key, func(a *account) {
		a.excuses = append(a.excuses, &e)
		if e.kind == givenUp {
			a.saved = nil
		}
	})
}

// swap begins a person's request for the files of a checkpoint. The function that it returns takes the answer. A
// request that fails may still take effect, and one that changes the files in place may do so in part.
func (o *oracle) swap(key fleet.SessionKey, why string, to files, inPlace bool) (answered func(error)) {
	var returned bool
	var visits int
	over := func() bool { return returned }
	half := &excuse{why: why + " that failed", kind: halfSwapped, to: to, over: over}
	o.with(key, func(a *account) {
		a.excuses = append(a.excuses, &excuse{why: why, kind: swapped, to: to, over: over})
		if inPlace {
			a.excuses = append(a.excuses, half)
		}
		visits = a.visits
	})
	return func(err error) {
		o.with(key, func(a *account) {
			returned = true
			if err != nil {
				return
			}
			a.excuses = slices.DeleteFunc(a.excuses, func(e *excuse) bool { return e == half })
			// After another caller's visit, it is not known which of the two came first.
			if a.visits != visits {
				return
			}
			a.due, a.saved = to, to
			a.past = append(a.past, to)
			if slices.ContainsFunc(a.excuses, func(e *excuse) bool { return e.kind == givenUp }) {
				a.saved = nil
			}
		})
	}
}

// rewindsOne gives up following a file, which a person is taking back to an earlier state.
func (o *oracle) rewindsOne(path workspace.Path) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.unsure[path] = true
}

// fork opens the account of a session that starts from a checkpoint's files.
func (o *oracle) fork(key fleet.SessionKey, from files) {
	o.with(key, func(a *account) {
		a.due, a.saved, a.past = from, from, append(a.past, from)
	})
}

// forkPresent opens the account of a session that starts from whatever its source's callers could get, at any
// moment until the function that it returns is called.
func (o *oracle) forkPresent(key, source fleet.SessionKey) (returned func()) {
	var before account
	o.with(source, func(a *account) {
		before = *a
		before.excuses = slices.Clone(a.excuses)
	})
	o.fork(key, before.due)
	return func() {
		var after account
		o.with(source, func(a *account) { after = *a })
		o.with(key, func(a *account) {
			a.past, a.excuses = slices.Clone(after.past), slices.Concat(before.excuses, after.excuses)
			if len(a.excuses) > 0 {
				a.saved = common(before.saved, after.saved)
			}
			for _, state := range after.past[len(before.past):] {
				beside := &excuse{why: "work beside the fork", kind: swapped, to: state, over: atOnce}
				a.excuses = append(a.excuses, beside)
			}
		})
	}
}

// checkpoint begins a request to save the files. The function that it returns judges what was saved.
func (o *oracle) checkpoint(key fleet.SessionKey) (answered func(fleet.CheckpointID, files)) {
	var before account
	o.with(key, func(a *account) { before = *a })
	return func(id fleet.CheckpointID, saved files) {
		o.with(key, func(a *account) {
			undisturbed := len(before.excuses)+len(a.excuses) == 0 && a.generation == before.generation
			if undisturbed && !o.within(before.due, saved) {
				o.violate("checkpoint %s of %s has %v, though %v were stored before it",
					id, key, saved.names(), before.due.names())
			}
		})
	}
}

// shown takes note of a session as its page shows it.
func (o *oracle) shown(key fleet.SessionKey, page record, filesOf func(fleet.CheckpointID) files) {
	bare := !page.session.IsBound() || !remoteOf(o.memory, page.session.Sandbox).State.Usable()
	o.with(key, func(a *account) {
		if !bare {
			a.bareSince = time.Time{}
		} else if a.bareSince.IsZero() {
			a.bareSince = time.Now()
		}
		for _, c := range page.archives {
			if _, seen := o.listed[c.ID]; seen {
				continue
			}
			o.listed[c.ID] = c
			saved := filesOf(c.ID)
			for path := range saved {
				o.everSaved[path] = true
			}
			ofPresent := c.Own() && c.Sandbox.ID == a.sandbox && o.within(a.saved, saved) && o.within(saved, a.due)
			if ofPresent && !slices.ContainsFunc(a.excuses, func(e *excuse) bool { return e.kind == givenUp }) {
				a.saved = saved
			}
		}
	})
}

// timePassed applies the admin's keep_archives by the oracle's own clock. It excuses nothing that expired sooner.
func (o *oracle) timePassed() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, a := range o.accounts {
		if o.keepArchives > 0 && !a.bareSince.IsZero() && time.Since(a.bareSince) >= o.keepArchives {
			a.excuses = append(a.excuses, &excuse{why: "keep_archives without a sandbox", kind: givenUp, over: atOnce})
			a.bareSince, a.saved = time.Now(), nil
		}
	}
}

// changed takes note of a state that a write has left a sandbox in, acknowledged or not.
func (o *oracle) changed(id sandbox.ID) {
	o.withOwner(id, func(_ fleet.SessionKey, a *account) { a.past = append(a.past, o.memory.Contents(id)) })
}

// losing comes before a provider destroys a sandbox, or its latest files.
func (o *oracle) losing(id sandbox.ID) {
	o.withOwner(id, func(_ fleet.SessionKey, a *account) {
		delete(a.hold.sandboxes, id)
		if id == a.sandbox || len(o.memory.Contents(id)) > 0 {
			a.excuses = append(a.excuses, &excuse{why: "the loss of " + string(id), kind: lost, over: atOnce})
		}
	})
}
