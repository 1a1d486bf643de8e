package e2e

import (
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/sandboard/sandboard/internal/archive/s3test"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

// An operation is work on one session that a crash may cut short.
type operation struct {
	// path and body are the POST that begins it.
	path, body string
	// removes is the sandbox whose deletion is its last step.
	removes string
	check   func(api)
}

func reclaiming(a api, name string) operation {
	id := a.begin(name, "{}", "work.txt", "a week of work")
	draft := ask[plan](a, "POST", "/plans", fmt.Sprintf(`{"action": "reclaim", "sandbox_ids": [%q]}`, id))
	return operation{"/plans/" + draft.ID + "/apply", `{"reason": "a test"}`, id, func(a api) {
		a.t.Helper()
		a.expectDone(draft.ID, 1)
		if saved := a.archived(name, "work.txt"); !slices.Equal(saved, []string{"a week of work"}) {
			a.t.Errorf("the archives of %s hold %q", name, saved)
		}
		a.expectState(name, "released")
	}}
}

func restoring(a api, name string) operation {
	id := a.begin(name, "{}", "work.txt", "first draft")
	a.call("POST", sessionPath(name)+"/pause", "") // On this provider a pause archives.
	a.call("PUT", filePath(name, "work.txt"), "second draft")
	return operation{sessionPath(name) + "/restore", fmt.Sprintf(`{"archive_id": %q}`, a.archives(name)[0]), id, func(a api) {
		a.t.Helper()
		a.expectFile(name, "work.txt", "first draft")
		if saved := a.archived(name, "work.txt"); !slices.Equal(slices.Compact(saved), []string{"second draft", "first draft"}) {
			a.t.Errorf("the archives of %s hold %q", name, saved)
		}
	}}
}

// hasDeleted is false, too, while the server is down.
func (a api) hasDeleted(name, sandbox string) bool {
	query := url.Values{"tenant": {tenantOf(name)}, "session": {idOf(name)}, "limit": {"200"}}
	var page struct{ Items []event }
	answer, err := a.try(a.t.Context(), "GET", "/events?"+query.Encode(), "")
	return err == nil && json.Unmarshal(answer, &page) == nil &&
		slices.ContainsFunc(page.Items, func(e event) bool { return e.Type == "sandbox.deleted" && e.Sandbox == sandbox })
}

// killAt begins an operation, and kills the server at its nth step. It returns
// that step, or "" if the operation had fewer.
func (c *cloud) killAt(n int, server *process, name string, op operation) string {
	var steps atomic.Int64
	killed := make(chan string, 1)
	c.set(func(step string) bool {
		if steps.Add(1) != int64(n) {
			return true
		}
		server.kill()
		killed <- step
		return false
	})
	defer c.set(nil)
	if _, err := server.try(c.t.Context(), "POST", op.path, op.body); err != nil && steps.Load() < int64(n) {
		c.t.Fatalf("POST %s: %v", op.path, err)
	}
	testenv.Eventually(c.t, patience, "the kill or the end", func() bool { return len(killed) > 0 || server.hasDeleted(name, op.removes) })
	if steps.Load() < int64(n) {
		return ""
	}
	return <-killed
}

// The steps are not listed: they are whatever the binary asks of its provider and
// its bucket, so a new one is covered as soon as it exists.
func TestKilledAtEachStepOfArchiveDeleteAndRestore(t *testing.T) {
	t.Parallel()
	bucket := s3test.Start(t)
	for title, prepare := range map[string]func(api, string) operation{"reclaim": reclaiming, "restore": restoring} {
		t.Run(title, func(t *testing.T) {
			t.Parallel()
			cloud := startCloud(t)
			// An automatic checkpoint, like a scan, would be taken for a step.
			in := install(t, "policy: {scan_every: 1h, checkpoint_after: 0s}\n"+cloud.withBucket(bucket))
			server := in.start()
			for n := 1; !t.Failed(); n++ {
				name := fmt.Sprintf("acme/step-%d", n)
				server.scan() // So that the scan of the start is not taken for a step.
				op := prepare(server.api, name)
				step := cloud.killAt(n, server, name, op)
				if step != "" {
					t.Logf("killed at step %d, the %s", n, step)
					server = in.start()
				}
				testenv.Eventually(t, patience, "the work to be finished, with no sandbox left over", func() bool {
					return server.hasDeleted(name, op.removes) && cloud.holds(idOf(name)) == server.session(name).sandboxes()
				})
				op.check(server.api)
				server.call("DELETE", sessionPath(name)+"?purge=true", "")
				testenv.Eventually(t, patience, "the session's end", func() bool { return cloud.holds(idOf(name)) == 0 })
				if step == "" {
					// At least: ask by id, export, store and delete.
					if n <= 8 {
						t.Errorf("the tripwire saw only %d steps", n-1)
					}
					return
				}
			}
		})
	}
}
