package dirjournal

import (
	"io"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/sandboard/sandboard/internal/journal"
	"github.com/sandboard/sandboard/internal/workspace"
)

const (
	// maxCuts bounds the cuts that wait for the server. Past it, changes add up to one later cut.
	maxCuts = 10_000
	// maxSetAside is the largest file that is copied while a step waits. The server reads a
	// larger one where it lies. Between steps the limit is lower, since a growing log would be copied at each.
	maxSetAside        = 16 << 20
	maxSetAsideBetween = 1 << 20
	// A whole cut is mostly of files that the server has, so it sets little aside.
	wholeFiles = 256
	wholeBytes = 2 << 20
)

// held is a cut that the server has yet to save.
type held struct {
	journal.Cut
	made  time.Time
	patch patch
}

// cutting says how to make a cut.
type cutting struct {
	// ending is the step that has just ended, if any.
	ending *openStep
	// walk lists every folder, to find what no event told of. With whole, every entry is told.
	walk  bool
	whole bool
}

// cut sets aside what has changed. If it fails, the index no longer follows the cuts, and is given up.
func (j *Journal) cut(how cutting) {
	if j.index == nil {
		return
	}
	j.noteEvents()
	if j.isFull() && !how.whole {
		j.missCut()
		return
	}
	claimed := how.ending != nil && how.ending.claim != ""
	before := j.census
	if !claimed {
		j.lookAtProcesses(how.walk)
	}
	events := &j.index.events
	s := j.newScan(how)
	mustTell := how.whole || how.ending != nil && !how.ending.isProcess || j.missed != nil
	changingSince := j.changingSince
	if !claimed {
		events.hints = 0
		j.changingSince = time.Time{}
	}
	if !s.listAll && !j.index.top.needsLook() && !mustTell {
		return
	}
	began := time.Now()
	p, err := j.spool.write(s.run, func() []workspace.Path { return s.removed })
	if err != nil {
		j.fail()
		return
	}
	if s.listAll && !claimed {
		events.lost = false
		j.walked = time.Now()
		j.walkCost = j.walked.Sub(began)
	}
	next := held{Cut: journal.Cut{Whole: how.whole}, made: time.Now(), patch: p}
	if !changingSince.IsZero() {
		next.Lead = next.made.Sub(changingSince)
	}
	if s.told == 0 && len(s.removed) == 0 && !mustTell {
		j.spool.release(p)
		return
	}
	switch {
	case how.whole:
	case how.walk:
		next.Gap = true
	case claimed:
		next.Steps, next.Overlap = j.claimants(how.ending)
	default:
		next.Steps, next.Overlap = j.suspects(how.ending, before, s.structural)
	}
	j.hold(next)
}

// lookAtProcesses begins a new span of activity, and marks the files that were written through a mapping.
func (j *Journal) lookAtProcesses(walking bool) {
	before := j.census
	j.census = j.counter().count(before, false)
	running := j.census.running(before)
	j.othersRan = j.othersRan || len(running) > 0
	for _, path := range j.mappings.changed(j.index.dir, running, j.census, walking) {
		j.index.top.hintPath(path, true)
	}
}

func (j *Journal) counter() counter {
	c := counter{marker: j.opts.Marker, leaders: map[int]journal.StepID{}}
	for id, step := range j.open {
		if step.pid != 0 {
			c.leaders[step.pid] = id
		}
	}
	return c
}

func (j *Journal) newScan(how cutting) *scan {
	s := &scan{
		index:     j.index,
		listAll:   how.walk || how.whole || j.index.events.lost,
		reportAll: how.whole,
		mapped:    j.mappings.all(),
	}
	if !how.whole {
		s.passesOver = j.claimsOfOthers(how.ending)
	}
	if !s.listAll && !j.index.top.needsLook() {
		return s
	}
	s.room = room{files: math.MaxInt64, bytes: j.spool.room(), eachFile: maxSetAside}
	switch {
	case how.whole:
		s.room.files = wholeFiles
		s.room.bytes = min(s.room.bytes, wholeBytes)
	case how.ending == nil:
		s.room.eachFile = maxSetAsideBetween
	}
	return s
}

// claimsOfOthers keeps a step that changes one known path apart from all that runs beside it.
func (j *Journal) claimsOfOthers(ending *openStep) func(workspace.Path, bool) bool {
	if ending != nil && ending.claim != "" {
		return func(path workspace.Path, _ bool) bool {
			return !path.Within(ending.claim) && !ending.claim.Within(path)
		}
	}
	var claims []workspace.Path
	for _, step := range j.open {
		if step.claim != "" {
			claims = append(claims, step.claim)
		}
	}
	if claims == nil {
		return nil
	}
	return func(path workspace.Path, known bool) bool {
		return slices.ContainsFunc(claims, func(claim workspace.Path) bool {
			return path.Within(claim) || !known && claim.Within(path)
		})
	}
}

// claimants returns the steps that may have changed the path of the one that is ending.
func (j *Journal) claimants(ending *openStep) (steps []journal.StepID, overlap bool) {
	steps = []journal.StepID{ending.id}
	for _, id := range slices.Sorted(maps.Keys(j.open)) {
		other := j.open[id].claim
		if id != ending.id && other != "" && (other.Within(ending.claim) || ending.claim.Within(other)) {
			steps = append(steps, id)
		}
	}
	return steps, len(steps) > 1
}

// suspects returns the steps that may have made a cut's changes, and whether there is more than one suspect.
// It counts again, because a process may have written while the cut was made.
func (j *Journal) suspects(ending *openStep, before census, structural bool) (steps []journal.StepID, overlap bool) {
	now := j.counter().count(j.census, true)
	did := map[journal.StepID]activity{}
	for id, how := range now.activitySince(before) {
		if j.open[id] == nil {
			id = "" // What a step has left running is no longer that step.
		}
		did[id] = max(did[id], how)
	}
	for _, pid := range j.mappings.writers() {
		if p := now[pid]; p != nil && before[pid] != nil && p.activitySince(before[pid]) > idle {
			did[j.openOrNone(p.step)] = wrote
		}
	}
	for id, step := range j.open {
		// A file call cannot be watched, nor can a process that has come and gone.
		if step.claim == "" && now[step.pid] == nil {
			did[id] = wrote
		}
	}
	least := ran
	if !structural && slices.Contains(slices.Collect(maps.Values(did)), wrote) {
		least = wrote
	}
	maps.DeleteFunc(did, func(_ journal.StepID, how activity) bool { return how < least })
	overlap = len(did) > 1
	delete(did, "")
	if ending != nil {
		steps = append(steps, ending.id)
		delete(did, ending.id)
	}
	return append(steps, slices.Sorted(maps.Keys(did))...), overlap
}

func (j *Journal) openOrNone(id journal.StepID) journal.StepID {
	if j.open[id] == nil {
		return ""
	}
	return id
}

func (j *Journal) hold(next held) {
	if j.missed != nil {
		next.Gap = true
		for _, id := range j.missed {
			if !slices.Contains(next.Steps, id) {
				next.Steps = append(next.Steps, id)
			}
		}
		j.missed = nil
	}
	next.Steps = next.Steps[:min(len(next.Steps), journal.MaxCutSteps)]
	for _, id := range next.Steps {
		if step := j.open[id]; step != nil {
			step.changed = true
		}
	}
	j.made++
	next.Number = j.made
	j.cuts = append(j.cuts, next)
}

// isFull allows for entries without content, which the spool's room does not count.
func (j *Journal) isFull() bool {
	return len(j.cuts) >= j.opts.MaxCuts || j.spool.size > 2*maxSpool
}

// missCut leaves the changes to a later cut, which blames nobody.
func (j *Journal) missCut() {
	if !j.index.top.needsLook() && !j.index.events.lost {
		return
	}
	if j.missed == nil {
		j.missed = []journal.StepID{}
	}
	for id, step := range j.open {
		step.changed = true
		if len(j.missed) < journal.MaxCutSteps && !slices.Contains(j.missed, id) {
			j.missed = append(j.missed, id)
		}
	}
}

// Patches streams the patches of the cuts from one number to another. Each is two trees, as package dirsync sends them.
func (j *Journal) Patches(id journal.ID, first, last int64) (io.Reader, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	var patches []io.Reader
	for _, cut := range j.cuts {
		if id == j.id && cut.Number >= first && cut.Number <= last {
			patches = append(patches, cut.patch.reader())
		}
	}
	if int64(len(patches)) != last-first+1 {
		return nil, journal.ErrNotKept
	}
	return io.MultiReader(patches...), nil
}
