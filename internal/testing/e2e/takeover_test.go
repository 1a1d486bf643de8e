package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/archive/s3test"
	"github.com/sandboard/sandboard/internal/providers/e2b/e2btest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

const createAnswered = "answer to POST /sandboxes"

// takeOver kills the replica that is creating a session's sandbox, and returns how
// long the other takes to hand that same sandbox out.
func takeOver(c *cloud, dying, heir *process, name string) time.Duration {
	heir.call("PUT", sessionPath(name), "{}")
	c.set(func(step string) bool {
		if step == createAnswered {
			dying.kill()
		}
		return step != createAnswered
	})
	if answer, err := dying.try(c.t.Context(), "POST", sessionPath(name)+"/resolve", ""); err == nil {
		c.t.Fatalf("the replica lived to answer %s", answer)
	}
	c.set(nil)
	died := time.Now()
	res := ask[resolution](heir.api, "POST", sessionPath(name)+"/resolve", "")
	took := time.Since(died)
	if n := c.holds(idOf(name)); n != 1 || c.Sandbox(res.Sandbox.ID).ID == "" {
		c.t.Errorf("after the takeover the session has %d sandboxes, and was handed %+v", n, res)
	}
	return took
}

func TestADeadReplicasCreateIsTakenOver(t *testing.T) {
	t.Parallel()
	cloud := startCloud(t)
	_, replicas := startReplicas(t, "providers:\n"+cloud.provider())
	t.Logf("taken over in %s", takeOver(cloud, replicas[0], replicas[1], "acme/chat"))
}

// BenchmarkTakeover reports the slowest takeover. The target is 10 s.
func BenchmarkTakeover(b *testing.B) {
	cloud := startCloud(b)
	machines, replicas := startReplicas(b, "providers:\n"+cloud.provider())
	var slowest time.Duration
	rounds := 5
	if testing.Short() {
		rounds = 1
	}
	for n := range b.N * rounds {
		slowest = max(slowest, takeOver(cloud, replicas[0], replicas[1], fmt.Sprint("acme/chat-", n)))
		replicas[0] = machines[0].start()
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(slowest.Seconds(), "slowest-s")
	b.ReportMetric(10, "target-s")
}

func TestAStalledReplicaCannotActLate(t *testing.T) {
	t.Parallel()
	const name = "acme/chat"
	cloud := startCloud(t)
	_, replicas := startReplicas(t, "providers:\n"+cloud.provider())
	stalled, other := replicas[0], replicas[1]
	other.call("PUT", sessionPath(name), "{}")

	// Its create is held back until the other replica has made a sandbox of its own.
	frozen, thawed := make(chan struct{}), make(chan struct{})
	thaw := sync.OnceFunc(func() { close(thawed) })
	defer thaw()
	cloud.set(func(step string) bool {
		if step == "request POST /sandboxes" {
			cloud.set(nil)
			_ = stalled.cmd.Process.Signal(syscall.SIGSTOP) // If this fails, the other never gets its turn.
			close(frozen)
			<-thawed
		}
		return true
	})
	late := make(chan []byte, 1)
	go func() {
		answer, _ := stalled.try(t.Context(), "POST", sessionPath(name)+"/resolve", "") // It may refuse.
		late <- answer
	}()
	select {
	case <-frozen:
	case answer := <-late:
		t.Fatalf("the resolve made no sandbox, and answered %s", answer)
	}
	bound := other.begin(name, "{}", "work.txt", "written meanwhile")
	thaw()
	testenv.Eventually(t, patience, "the late create", func() bool { return cloud.holds(idOf(name)) == 2 })
	must(t, stalled.cmd.Process.Signal(syscall.SIGCONT))

	var res resolution
	if answer := <-late; json.Unmarshal(answer, &res) == nil && res.Sandbox.ID != bound {
		t.Errorf("the stalled replica handed out %s, but the session has %s", res.Sandbox.ID, bound)
	}
	for _, replica := range replicas {
		replica.expectSandbox(name, bound)
		replica.expectFile(name, "work.txt", "written meanwhile")
		if fleet := replica.scan(); count(fleet, ofClass("bound")) != 1 || count(fleet, ofClass("duplicate")) != len(fleet)-1 {
			t.Errorf("a scan finds %+v", fleet)
		}
	}
}

func TestScansPoliciesAndPlansRunOnceAmongReplicas(t *testing.T) {
	t.Parallel()
	const scanEvery, each = 300 * time.Millisecond, 4
	cloud := startCloud(t)
	policy := fmt.Sprintf("policy: {scan_every: %s, tenants: {idle: {pause_after: 0s, reap_after: 2s}}}\n", scanEvery)
	_, replicas := startReplicas(t, policy+cloud.withBucket(s3test.Start(t)))
	var names []string
	for n := range each {
		for _, tenant := range []string{"idle", "reclaimed"} {
			names = append(names, fmt.Sprintf("%s/%s-%d", tenant, tenant, n))
			replicas[n%2].begin(names[len(names)-1], "{}", "work.txt", "saved once")
		}
	}
	replicas[1].expectDone(replicas[0].apply(`{"action": "reclaim", "tenant": "reclaimed"}`), each)
	var events []event
	testenv.Eventually(t, patience, "the policy to reap", func() bool {
		events = list[event](replicas[0].api, "/events", nil)
		return count(events, func(e event) bool { return e.Type == "sandbox.deleted" }) >= len(names)
	})
	for _, name := range names {
		var removal []string
		for _, e := range events {
			if e.Session == idOf(name) && (strings.HasPrefix(e.Type, "sandbox.delet") || strings.HasPrefix(e.Type, "archive.")) {
				removal = append(removal, e.Type)
			}
		}
		if got, saved := strings.Join(removal, " "), replicas[1].archived(name, "work.txt"); got != "sandbox.deleting archive.saved sandbox.deleted" || len(saved) != 1 {
			t.Errorf("%s went through %q, and has archives %q", name, got, saved)
		}
	}

	// A slow machine scans less often, never more.
	began, scans := time.Now(), 0
	cloud.TakeCalls()
	testenv.Eventually(t, patience, "twelve scans", func() bool {
		scans += cloud.TakeCalls().To(e2btest.List)
		return scans >= 12
	})
	if limit := int(time.Since(began)/(scanEvery*8/10)) + 2; scans > limit {
		t.Errorf("%d scans in %s, at one every %s", scans, time.Since(began), scanEvery)
	}
}
