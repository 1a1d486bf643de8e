package web_test

import (
	"errors"
	"fmt"
	"html"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/server/servertest"
	"github.com/sandboard/sandboard/internal/testing/browsertest"
	"github.com/sandboard/sandboard/web/templates"
)

// savingByHand leaves each step's files unknown, so that a test can say what is known of them.
func savingByHand(opts *servertest.Options) {
	policy := fleet.DefaultPolicy()
	policy.CheckpointAfter = 0
	opts.Policy = &policy
}

func (f *fixture) beginTurn(key fleet.SessionKey, id fleet.TurnID, title string) {
	f.t.Helper()
	_, _, err := f.Core.Sessions.PutTurn(f.t.Context(), key, id, title, servertest.Tester)
	f.must(err)
}

// finish runs a command to its end, and returns its step.
func (f *fixture) finish(key fleet.SessionKey, line string) fleet.StepID {
	f.t.Helper()
	run, _, err := f.Core.Commands.Start(f.t.Context(), key, sandbox.Command{Line: line}, servertest.Tester)
	f.must(err)
	f.must(errorOf(f.Core.Commands.Wait(f.t.Context(), key, run.ID, time.Minute)))
	return fleet.StepID(run.ID)
}

func (f *fixture) editStep(id fleet.StepID, edit func(*fleet.Step)) {
	f.t.Helper()
	f.must(f.DB.Update(f.t.Context(), func(tx fleet.Tx) error {
		step, err := tx.Step(id)
		if err != nil {
			return err
		}
		edit(&step)
		turn, err := tx.Turn(step.Session, step.Turn)
		turn.ChangeCount += step.ChangeCount
		return errors.Join(err, tx.PutStep(step), tx.PutTurn(turn))
	}))
}

func knownAs(files fleet.StepFiles) func(*fleet.Step) {
	return func(step *fleet.Step) { step.Files = files }
}

func changed(before, after fleet.CheckpointID, doubt fleet.Doubt) func(*fleet.Step) {
	return func(step *fleet.Step) {
		step.Files, step.Before, step.Checkpoint, step.Doubt = fleet.FilesSaved, before, after, doubt
		step.Changes = []fleet.StepChange{{Path: "/workspace/notes.txt", Change: fleet.Modified}}
		step.ChangeCount = 1
	}
}

func stepRow(id fleet.StepID) string { return "#step-" + string(id) }

func TestAStepSaysOnlyWhatIsKnownOfItsChanges(t *testing.T) {
	f := start(t, savingByHand)
	f.needCommands()
	key := f.working("acme", "mine")
	before := f.save(key)
	f.beginTurn(key, "tidy", "Tidy the notes")
	step := func(line string, edit func(*fleet.Step)) fleet.StepID {
		id := f.finish(key, line)
		f.editStep(id, edit)
		return id
	}
	unchanged := knownAs(fleet.FilesUnchanged)
	folded := step("ls", unchanged)
	step("cat notes.txt", unchanged)
	certain := f.finish(key, "echo ruined > notes.txt")
	after := f.save(key)
	f.editStep(certain, changed(before, after, ""))
	failed := step("grep -q totals notes.txt", unchanged)
	f.must(errorOf(f.Core.Sessions.Hold(t.Context(), key, time.Now().Add(time.Hour), byTester)))
	unknown := step("true unknown", knownAs(fleet.FilesUnknown))
	saving := step("true saving", knownAs(fleet.FilesSetAside))
	thinned := step("true thinned", changed("k-gone", after, ""))
	doubted := map[fleet.StepID]string{
		step("true overlap", changed(before, after, fleet.DoubtOverlap)): "Something else was writing",
		step("true large", changed(before, after, fleet.DoubtTooLarge)):  "too large to set aside",
		step("true gap", changed(before, after, fleet.DoubtGap)):         "any of several steps",
	}
	f.must(errorOf(f.Core.Sessions.Pause(t.Context(), key, byTester)))

	page := templates.SessionPath(key)
	b := f.browse(page)
	inOrder := regexp.MustCompile(`(?s)was paused.*Tidy the notes.*1 failed.*Undo this turn.*10 steps.*files changed` +
		`.*2 steps changed nothing.*echo ruined.*grep -q.*hold.*true unknown.*Write notes.txt`)
	if story := b.Text("#story"); !inOrder.MatchString(story) {
		t.Errorf("the story is %q", story)
	}
	b.WaitGone(stepRow(folded))
	b.WaitText(stepRow(failed), "Exit 1")
	b.WaitText(stepRow(unknown), "changes not recorded")
	b.WaitText(stepRow(saving), "still saving")
	b.WaitText(stepRow(thinned), "no longer kept")
	expect(t, b, `document.querySelectorAll("`+stepRow(thinned)+` .step-changes a").length`, 0)
	for id, sentence := range doubted {
		if text := b.Text(stepRow(id)); !strings.Contains(text, sentence) || !strings.Contains(text, "notes.txt was changed") {
			t.Errorf("a step in doubt reads %q", text)
		}
	}
	b.CheckAccessible()
	b.Screenshots("story")
	b.Click(stepRow(certain) + " .step-changes a")
	b.WaitText(".diff-lines .added:last-child", "ruined")

	f.Admin.Get(page+"?kind=trouble").Want(http.StatusOK, "grep -q totals").Without("echo ruined", `id="event-`)
	f.Admin.Get(page+"?kind=key").Want(http.StatusOK, "was paused").Without(`id="step-`)
	f.As(auth.Support).Get(page+"/ticket").Want(http.StatusOK,
		"Last turn: Tidy the notes (1 of 10 steps failed)", "Last failed step: grep -q totals notes.txt (exit 1, at ",
		f.URL+page+"?step="+string(failed))
	for _, path := range []string{page, page + "/ticket", page + "/checkpoints?show=all"} {
		f.As(auth.Viewer).Get(path).Want(http.StatusOK).Without("grep -q", "echo ruined", "/diff?", "/undo")
	}
	f.As(auth.Support, "globex").Get(page + "?step=" + string(failed)).Want(http.StatusNotFound)
	f.Admin.Get(templates.SessionPath(f.working("acme", "other")) + "?step=" + string(failed)).Want(http.StatusNotFound)
}

func TestOutputOpensInPlaceAndStaysOpenAsTheStoryGoesOn(t *testing.T) {
	f := start(t, savingByHand, requiringReasons)
	f.needCommands()
	key := f.working("acme", "mine")
	f.beginTurn(key, "build", "Build the site")
	f.editStep(f.finish(key, "echo first"), knownAs(fleet.FilesUnchanged))
	waiting := sandbox.Command{Line: "echo compiling\nuntil [ -e go ]; do sleep 0.02; done; echo linked"}
	run, _, err := f.Core.Commands.Start(t.Context(), key, waiting, servertest.Tester)
	f.must(err)
	build := stepRow(fleet.StepID(run.ID))

	b := browsertest.New(t)
	b.Open(f.Invite("sam", auth.Support))
	b.ClickText("Accept and sign in")
	f.visit(b, templates.SessionPath(key))
	b.WaitText("#turn-build", "Working")
	b.Click(build + " [data-output]")
	b.WaitText(build, "Say why you are looking")
	b.Screenshots("story-reason")
	if looks := f.Audit(auth.Filter{Action: auth.OutputViewed}); len(looks) > 0 {
		t.Errorf("before any output was shown, the audit has %+v", looks)
	}
	b.Type(build+" [name=reason]", "SUP-3"+kb.Enter)
	b.WaitText(build+" .printed", "compiling")
	b.WaitText(build+" .command", "until [ -e go ]")
	b.WaitLive()
	mark(b)
	b.CheckAccessible()
	b.Screenshots("story-output")
	if looks := f.Audit(auth.Filter{Action: auth.OutputViewed}); len(looks) == 0 || looks[0].Reason != "SUP-3" {
		t.Errorf("the audit has %+v", looks)
	}

	f.Write(key, "go", "")
	b.WaitText(build+" .printed", "linked")
	b.WaitText("#turn-build", "No failures")
	f.editStep(fleet.StepID(run.ID), knownAs(fleet.FilesUnchanged))
	f.Write(key, "later.txt", "")
	b.WaitText("#story", "2 steps changed nothing")
	f.Write(key, "last.txt", "")
	b.WaitText("#story", "Write last.txt")
	b.WaitText(build+" .printed", "linked")
	b.Click(build + " [data-output]")
	b.WaitGone(build + " .printed")
	expectNoReload(t, b)
}

func TestALongStoryIsPagedWithNothingLostOrRepeated(t *testing.T) {
	f := start(t, savingByHand)
	key := f.Session("acme", "mine", "", "")
	var want []string
	for i := range 260 {
		if i == 0 || i == 30 || i > 230 {
			f.beginTurn(key, fleet.TurnID(fmt.Sprint("turn-", i)), "")
		}
		if i%50 == 0 {
			reason := fmt.Sprintf("case-%03d", i)
			f.must(errorOf(f.Core.Sessions.Hold(t.Context(), key, time.Now().Add(time.Hour), fleet.Cause{Actor: servertest.Tester, Reason: reason})))
			want = append(want, reason)
		}
		f.Write(key, fmt.Sprintf("file-%03d", i), "")
		want = append(want, fmt.Sprintf("file-%03d", i))
	}

	next, named := regexp.MustCompile(`rel="next" href="([^"]*)"`), regexp.MustCompile(`(file|case)-\d{3}`)
	steps := regexp.MustCompile(`id="step-([^"]*)"`)
	var got, ids []string
	for path := templates.SessionPath(key); path != ""; {
		_, story, _ := strings.Cut(f.Admin.Get(path).Want(http.StatusOK).Body, `id="story"`)
		got = append(got, named.FindAllString(story, -1)...)
		onPage := steps.FindAllStringSubmatch(story, -1)
		if len(onPage) > 100 {
			t.Errorf("%s has %d steps", path, len(onPage))
		}
		for _, match := range onPage {
			ids = append(ids, match[1])
		}
		if path = ""; next.MatchString(story) {
			path = html.UnescapeString(next.FindStringSubmatch(story)[1])
		}
	}
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		t.Errorf("the pages have %v", got)
	}
	for i := 0; i < len(ids); i += 20 {
		f.Admin.Get(templates.SessionPath(key)+"?step="+ids[i]).Want(http.StatusOK, `class="step focused" id="step-`+ids[i])
	}
	f.Admin.Get(templates.SessionPath(key)+"/commands?cursor=12").Want(http.StatusOK, "file-259")
}
