package e2e

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/sandboard/sandboard/internal/providers/docker/dockertest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

func TestAnErasureThatMeetsCreatesAndAKillLeavesNothingOnDocker(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "bwrap", "install bubblewrap")
	engine := dockertest.Start(t)
	in := install(t, "providers:\n  - {name: local, type: local}\n"+dockerEntry("box", engine))
	server := in.start()
	const onDocker = `{"user": "ana@example.com", "provider": "box"}`

	// The first round erases as the creates begin, and the second once Docker has made something.
	for round, awaitDocker := range []bool{false, true} {
		name := func(id string) string { return fmt.Sprintf("acme/%s-%d", id, round) }
		server.begin(name("moved"), `{"user": "ana@example.com"}`, "notes.txt", "hers")
		server.begin(name("restored"), onDocker, "notes.txt", "hers")
		saved := ask[struct{ ID string }](server.api, "POST", sessionPath(name("restored"))+"/checkpoints", "{}").ID
		server.call("POST", sessionPath(name("restored"))+"/fork", fmt.Sprintf(`{"id": %q}`, idOf(name("forked"))))
		server.call("PUT", sessionPath(name("new")), onDocker)
		erasure := ask[plan](server.api, "POST", "/plans", `{"action": "erase", "user": "ana@example.com"}`).ID
		before := len(engine.Contents(t))

		server.apply(fmt.Sprintf(`{"action": "move", "to": "box", "tenant": "acme", "session": %q}`, idOf(name("moved"))))
		var calls sync.WaitGroup
		for path, body := range map[string]string{
			sessionPath(name("restored")) + "/restore": fmt.Sprintf(`{"archive_id": %q}`, saved),
			sessionPath(name("forked")) + "/resolve":   "",
			sessionPath(name("new")) + "/resolve":      "",
		} {
			// The erasure or the kill cuts each of these off.
			calls.Go(func() { _, _ = server.try(t.Context(), "POST", path, body) })
		}
		if awaitDocker {
			testenv.Eventually(t, patience, "a new container", func() bool { return len(engine.Contents(t)) > before })
		}
		server.call("POST", "/plans/"+erasure+"/apply", `{"reason": "a test"}`)
		testenv.Eventually(t, patience, "the erasure to begin", func() bool {
			return !strings.Contains(server.call("GET", "/sessions", ""), `"state":"running"`)
		})
		server.kill()
		calls.Wait()

		server = in.start()
		server.expectDone(erasure, 4)
		if receipt := server.call("GET", "/plans/"+erasure+"/receipt", ""); !strings.Contains(receipt, "Result:    finished") {
			t.Errorf("the receipt says:\n%s", receipt)
		}
		if left := engine.Contents(t); len(left) > 0 {
			t.Fatalf("Docker still has %v", left)
		}
		if offered := ask[plan](server.api, "POST", "/plans", `{"action": "recover"}`); len(offered.Items) > 0 {
			t.Errorf("recover offers %+v", offered.Items)
		}
		if left := server.scan(); len(left) > 0 {
			t.Errorf("a scan finds %+v", left)
		}
	}
}
