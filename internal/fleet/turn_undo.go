package fleet

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/workspace"
)

// ErrChangedSince is the cause of an undo's refusal to take back more than its turn did.
var ErrChangedSince = errors.New("something else has changed the turn's files")

// ConflictRule says what an undo does with a path that something else has changed too.
type ConflictRule string

// The rules.
const (
	RefuseConflicts    ConflictRule = ""
	OverwriteConflicts ConflictRule = "overwrite"
	KeepConflicts      ConflictRule = "keep"
)

// UndoRequest asks for only what one turn changed to be put back.
type UndoRequest struct {
	Turn      TurnID
	Conflicts ConflictRule
	// Seen, if set, stands for the conflicts that a preview showed. Any others refuse the undo.
	Seen         Fingerprint
	StopCommands bool
	Shown        []StopID
}

// Undo is the part of a rewind that makes it a turn's undo.
type Undo struct {
	Turn TurnID `json:"turn"`
	// After has the files as the turn left them.
	After     CheckpointID `json:"after"`
	Conflicts ConflictRule `json:"conflicts,omitzero"`
	Seen      Fingerprint  `json:"seen,omitzero"`
}

// Conflicts are the paths that an undo would put back, and that something other than its turn has changed.
type Conflicts []workspace.Path

// Fingerprint stands for some [Conflicts].
type Fingerprint string

// Fingerprint is never empty.
func (c Conflicts) Fingerprint() Fingerprint {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", []workspace.Path(c)))
	return Fingerprint(fmt.Sprintf("%x", sum[:8]))
}

// Check refuses an undo that has not been told what to do with these conflicts.
func (u Undo) Check(conflicts Conflicts) error {
	const named = 20
	decided := u.Conflicts != RefuseConflicts && (u.Seen == "" || u.Seen == conflicts.Fingerprint())
	if len(conflicts) == 0 || decided {
		return nil
	}
	var names []string
	for _, path := range conflicts[:min(len(conflicts), named)] {
		names = append(names, string(path))
	}
	if more := len(conflicts) - len(names); more > 0 {
		names = append(names, fmt.Sprintf("and %d more", more))
	}
	count := english.Plural(len(conflicts), "path", "")
	return errs.Errorf(errs.CodeConflict, "%s of turn %s changed again since: %s", count, u.Turn, strings.Join(names, ", ")).
		WithRemedy("Put those back too with force, or leave them as they are with keep_changed.").
		WithCause(ErrChangedSince)
}

// TurnChanges is what a turn did to the files.
type TurnChanges struct {
	// Before has the files from before its first change, and After those after its last.
	Before, After CheckpointID
	// Uncertain means that something else may have made some of the changes.
	Uncertain bool
	// own are the paths that it changed, and others those that something else changed meanwhile.
	own, others map[PathDigest]bool
}

// ChangesOfTurn takes what [Store.ChangeSets] gives. It reports false if the turn itself changed nothing.
func ChangesOfTurn(id TurnID, sets []ChangeSet) (turn TurnChanges, found bool) {
	turn.own = map[PathDigest]bool{}
	turn.others = map[PathDigest]bool{}
	var between []ChangeSet
	for _, set := range sets {
		if set.Turn != id || !set.Own {
			if found {
				between = append(between, set)
			}
			continue
		}
		if !found {
			turn.Before = cmp.Or(set.Before, EmptyWorkspace)
		}
		for _, other := range between {
			addAll(turn.others, other.Paths)
		}
		addAll(turn.own, set.Paths)
		turn.After = set.After
		turn.Uncertain = turn.Uncertain || set.Doubt != ""
		between = nil
		found = true
	}
	return turn, found
}

func addAll(set map[PathDigest]bool, digests []PathDigest) {
	for _, digest := range digests {
		set[digest] = true
	}
}

// Made reports whether the turn changed a change's path.
func (t TurnChanges) Made(c Change) bool { return t.own[DigestOf(c.Path)] }

// Undo picks the turn's part of all that leads from the present back to Before.
// Since is what differs between the present and After.
func (t TurnChanges) Undo(all, since Changes, databases Databases, rule ConflictRule) (Changes, Conflicts) {
	removed := workspace.PathSet{}
	for _, c := range all {
		removed[c.Path] = c.Kind() == Removed && t.Made(c)
	}
	chosen := func(c Change) bool {
		// A later commit may use an object of git's, and one that nothing uses does no harm.
		repository, _, isObject := strings.Cut(string(c.Path), "/.git/objects/")
		stays := isObject && c.Kind() == Removed && !removed[workspace.Path(repository+"/.git")]
		return t.Made(c) && !stays
	}
	changes := all.Choose(chosen, databases)

	later := workspace.NewPathSet(since.Paths()...)
	var conflicts Conflicts
	blocked := workspace.PathSet{}
	holdsBlocked := workspace.PathSet{}
	replaced := workspace.PathSet{}
	for _, c := range changes {
		if t.Made(c) && !later[c.Path] && !t.others[DigestOf(c.Path)] {
			continue
		}
		conflicts = append(conflicts, c.Path)
		blocked[databases.Main(c.Path)] = true
		holdsBlocked.AddParents(c.Path)
		if c.Before.Type != c.After.Type {
			replaced[c.Path] = true
		}
	}
	if rule == KeepConflicts {
		changes = all.Choose(func(c Change) bool {
			needsBlocked := replaced.Covers(c.Path) || c.ChangesType() && holdsBlocked[c.Path]
			return chosen(c) && !blocked[databases.Main(c.Path)] && !needsBlocked
		}, databases)
	}
	slices.Sort(conflicts)
	return changes, conflicts
}
