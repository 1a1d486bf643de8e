package dirjournal

import (
	"cmp"
	"crypto/rand"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sandboard/sandboard/internal/journal"
	"github.com/sandboard/sandboard/internal/workspace"
)

const (
	// callsLast is how long a file call stays open, in case its server has died.
	callsLast = time.Minute
	// retryAfter is how long a journal that has failed stays off, as a multiple of what the attempt cost.
	retryAfter = 100
)

// Options say where a journal works.
type Options struct {
	// Dir is the workspace, and SpoolDir a folder outside it.
	Dir      string
	SpoolDir string
	// Marker is in the command line of each of the guest's own processes.
	Marker string
	// Watches is how many folders may be watched. The others are listed at every cut.
	Watches int
	// MaxCuts bounds the cuts that are held. Zero means 10,000.
	MaxCuts int
}

// Journal is one workspace's journal. It begins with the first step.
type Journal struct {
	opts Options

	mu sync.Mutex
	id journal.ID
	// index is nil before the first step, and after a failure. No other is begun before retryAt.
	index   *index
	retryAt time.Time
	spool   spool
	cuts    []held
	// made is the number of the latest cut.
	made int64

	open map[journal.StepID]*openStep
	// missed, unless nil, are steps whose changes had no room.
	missed   []journal.StepID
	census   census
	mappings mappings

	tending
}

type openStep struct {
	id    journal.StepID
	began time.Time
	// isProcess is false for a file call. pid is set once the process has started.
	isProcess bool
	pid       int
	claim     workspace.Path
	changed   bool
}

// New does no I/O.
func New(opts Options) *Journal {
	opts.MaxCuts = cmp.Or(opts.MaxCuts, maxCuts)
	return &Journal{
		opts:     opts,
		id:       journal.ID(rand.Text()),
		spool:    spool{dir: opts.SpoolDir},
		open:     map[journal.StepID]*openStep{},
		mappings: mappings{byPID: map[int][]workspace.Path{}, sums: map[workspace.Path]uint64{}},
		tending:  tending{news: make(chan struct{}), stepped: make(chan struct{}, 1)},
	}
}

// BeginCall comes before a file call. It reports whether the journal is kept.
func (j *Journal) BeginCall(step journal.Step) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.open[step.ID] != nil {
		return j.index != nil
	}
	j.begin(step)
	if j.index == nil {
		return false
	}
	j.open[step.ID] = &openStep{id: step.ID, began: time.Now(), claim: j.realPath(workspace.Path(step.Claim))}
	return true
}

// BeginProcess calls start, which starts a process in a session of its own. No cut comes in between.
func (j *Journal) BeginProcess(step journal.Step, start func() (pid int, err error)) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.begin(step)
	pid, err := start()
	if err == nil && j.index != nil && j.open[step.ID] == nil && pid != 0 {
		j.open[step.ID] = &openStep{id: step.ID, began: time.Now(), isProcess: true, pid: pid}
		if kernel := j.census[pid]; kernel != nil {
			kernel.step = step.ID // It has done earlier steps' work too.
		}
	}
	return err
}

// begin sets aside what has changed so far, so that the step is not blamed for it.
func (j *Journal) begin(step journal.Step) {
	for id, other := range j.open {
		if !other.isProcess && time.Since(other.began) > callsLast {
			delete(j.open, id)
		}
	}
	j.noteStep()
	if j.index != nil && slices.Equal(j.index.exclude.Patterns(), step.Exclude) {
		j.index.events.open(j.opts.Watches)
		j.cut(cutting{})
		return
	}
	j.cut(cutting{})
	j.start(step.Exclude)
}

// start makes a new index, and with it a whole cut.
func (j *Journal) start(patterns []string) {
	began := time.Now()
	if began.Before(j.retryAt) {
		return
	}
	j.fail()
	exclude, err := workspace.ParseExclusions(patterns)
	if err != nil {
		return
	}
	dir, err := filepath.EvalSymlinks(j.opts.Dir)
	if err != nil {
		return
	}
	j.index = &index{dir: dir, exclude: exclude, top: &folder{path: workspace.Root}}
	j.index.events.open(j.opts.Watches)
	j.cut(cutting{whole: true})
	if j.index == nil {
		j.retryAt = time.Now().Add(retryAfter * time.Since(began))
	}
	j.startTending()
}

// fail gives up the index. The cuts so far are still good.
func (j *Journal) fail() {
	if j.index != nil {
		j.index.events.close()
		j.index = nil
		j.announce()
	}
}

// realPath follows the links on the way to a path, as the call will. It is empty if they lead out of the workspace.
func (j *Journal) realPath(path workspace.Path) workspace.Path {
	if !path.Within(workspace.Root) {
		return ""
	}
	for known := path; ; known = known.Parent() {
		resolved, err := filepath.EvalSymlinks(j.index.dir + "/" + known.Rel())
		if err != nil && known != workspace.Root {
			continue
		}
		rest, inside := strings.CutPrefix(resolved+"/", j.index.dir+"/")
		followed := workspace.Path(strings.TrimSuffix(string(workspace.Root)+"/"+rest, "/"))
		if !inside || known == path && followed != path {
			return "" // The call may change a link in the last place, or what it points to.
		}
		return followed + path[len(known):]
	}
}

// End sets aside what a step has changed. It reports false if no journal was kept of it.
func (j *Journal) End(id journal.StepID) (journal.Outcome, bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	step := j.open[id]
	if step == nil {
		return journal.Outcome{}, false
	}
	if step.claim != "" && j.index != nil {
		j.index.top.hintPath(step.claim, false) // Not every way of writing sends an event.
	}
	j.noteStep()
	j.cut(cutting{ending: step})
	delete(j.open, id)
	return journal.Outcome{Changed: step.changed, Unsaved: len(j.cuts) > 0}, j.index != nil
}

// List forgets the cuts that the server has saved, and describes those that follow.
func (j *Journal) List(query journal.Query) (journal.Listing, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.forget(query.After)
	if query.CutNow || j.missed != nil {
		j.cut(cutting{})
	}
	next := j.made + 1
	if len(j.cuts) > 0 {
		next = j.cuts[0].Number
	}
	follows := query.After == journal.Position{Journal: j.id, Cut: next - 1}
	if !slices.ContainsFunc(j.cuts, isWhole) && (query.Whole || !follows) {
		j.cut(cutting{})
		j.cut(cutting{whole: true})
	}
	if !follows {
		// Those before the first whole cut lead on from a state that the server does not have.
		for len(j.cuts) > 0 && !j.cuts[0].Whole {
			j.forget(journal.Position{Journal: j.id, Cut: j.cuts[0].Number})
		}
	}
	if j.index == nil && len(j.cuts) == 0 {
		return journal.Listing{}, journal.ErrNotKept
	}
	j.noteEvents()
	listing := journal.Listing{
		Journal: j.id,
		More:    len(j.cuts) > journal.MaxListed,
		Uncut:   j.isUncut(),
		Blind:   j.index == nil || j.index.unreadable > 0,
	}
	for _, cut := range j.cuts[:min(len(j.cuts), journal.MaxListed)] {
		cut.Age = time.Since(cut.made)
		listing.Cuts = append(listing.Cuts, cut.Cut)
		listing.Size += cut.patch.end - cut.patch.changed
	}
	return listing, nil
}

func isWhole(cut held) bool { return cut.Whole }

func (j *Journal) isUncut() bool {
	return j.index != nil && (j.index.top.isHinted() || j.index.events.lost)
}

// Forget frees the cuts up to a position.
func (j *Journal) Forget(saved journal.Position) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.forget(saved)
}

func (j *Journal) forget(saved journal.Position) {
	for saved.Journal == j.id && len(j.cuts) > 0 && j.cuts[0].Number <= saved.Cut {
		j.spool.release(j.cuts[0].patch)
		j.cuts = j.cuts[1:]
	}
}

// WorthKeeping reports whether a guest that has been idle so long should stay: for what the
// journal holds, or because its index would take long to make again.
func (j *Journal) WorthKeeping(idle time.Duration) bool {
	const indexOutlasts = 1000
	j.mu.Lock()
	defer j.mu.Unlock()
	unsaved := len(j.cuts) > 0 || j.isUncut()
	return unsaved && idle < 24*time.Hour || j.index != nil && idle < min(indexOutlasts*j.walkCost, watchesLast)
}

// Close frees all that the journal holds.
func (j *Journal) Close() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.fail()
	j.forget(journal.Position{Journal: j.id, Cut: j.made})
	j.spool.trim()
	j.noteStep()
}
