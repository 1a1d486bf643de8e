package server_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/providers/local"
	"github.com/sandboard/sandboard/internal/providers/local/localtest"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/server/servertest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
	"github.com/sandboard/sandboard/internal/workspace"
)

// stampless is a provider on which no write shows in a file's stamp or time, as if each went through a mapping.
type stampless struct{ *local.Provider }

func (p stampless) Features() sandbox.Features {
	has := p.Provider.Features()
	has.Syncers = p
	return has
}

func (p stampless) Syncer(id sandbox.ID) sandbox.Syncer {
	return stamplessSyncer{p.Provider.Syncer(id)}
}

type stamplessSyncer struct{ sandbox.Syncer }

func unstamped(entry workspace.Entry) workspace.Entry {
	entry.Stamp, entry.Modified = 1, time.Unix(1, 0)
	return entry
}

func (s stamplessSyncer) Walk(ctx context.Context, exclude workspace.Exclusions, visit func(workspace.Entry) error) error {
	return s.Syncer.Walk(ctx, exclude, func(entry workspace.Entry) error { return visit(unstamped(entry)) })
}

func (s stamplessSyncer) Read(ctx context.Context, paths []workspace.Path) workspace.Tree {
	return func(visit func(workspace.Entry, io.Reader) error) error {
		return s.Syncer.Read(ctx, paths)(func(entry workspace.Entry, content io.Reader) error {
			return visit(unstamped(entry), content)
		})
	}
}

func TestWhateverDestroysAFileReadsItFirst(t *testing.T) {
	t.Parallel()
	plan := func(request string) func(apiCaller, string) {
		return func(a apiCaller, _ string) {
			path := "/plans/" + a.want(http.StatusCreated, "POST /plans", request).text("id")
			a.want(http.StatusAccepted, "POST "+path+"/apply", `{"reason": "a test"}`)
			testenv.Eventually(a.t, time.Minute, "the plan's end", func() bool { return a.get(path).text("state") == "done" })
		}
	}
	call := func(route, body string) func(apiCaller, string) {
		return func(a apiCaller, first string) { a.ok(route, strings.ReplaceAll(body, "FIRST", first)) }
	}
	for name, destroy := range map[string]func(a apiCaller, first string){
		"an end":       call("DELETE "+apiChat, ""),
		"a restore":    call("POST "+apiChat+"/restore", `{"archive_id": "FIRST"}`),
		"a rewind":     call("POST "+apiChat+"/rewind", `{"checkpoint_id": "FIRST"}`),
		"a bring back": call("POST "+apiChat+"/rewind", `{"checkpoint_id": "FIRST", "paths": ["/workspace/db"]}`),
		"a reclaim":    plan(`{"action": "reclaim", "tenant": "acme"}`),
		"a move":       plan(`{"action": "move", "to": "other"}`),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a := commandsStart(t, withoutSteps(servertest.Options{Providers: []sandbox.NamedProvider{
				{Name: "local", Provider: stampless{localtest.New(t, local.Options{})}},
				{Name: "other", Provider: localtest.New(t, local.Options{})},
			}}))
			newest := func() string {
				id := a.all(apiChat+"/checkpoints", "id")[0]
				return a.call("GET "+apiChat+"/file?path=/workspace/db&archive="+id, "").Want(http.StatusOK).Body
			}
			a.sh("printf first > db")
			first := a.checkpoint()
			a.sh("printf OLD > db")
			a.checkpoint()
			a.sh("printf NEW > db")
			a.checkpoint()
			apiEqual(t, "a checkpoint that trusts stamps", newest(), "OLD")
			destroy(a, first)
			apiEqual(t, "the last copy", newest(), "NEW")
		})
	}
}
