package server_test

import (
	"fmt"
	"net/http"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/guest/guesttest"
	"github.com/sandboard/sandboard/internal/lifecycle/work"
	"github.com/sandboard/sandboard/internal/providers/docker"
	"github.com/sandboard/sandboard/internal/providers/docker/dockertest"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/server/servertest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

func TestCapsAndTheRateRefuseAndRaiseAnAlarmThatPasses(t *testing.T) {
	t.Parallel()
	policy := fleet.DefaultPolicy()
	policy.MaxLivePerUser = 2
	policy.CreatesPerMinute = 4
	var minutes atomic.Int64
	began := time.Now()
	a := apiStart(t, servertest.Options{Policy: &policy, Now: func() time.Time { return began.Add(time.Duration(minutes.Load()) * time.Minute) }})
	resolve := func(tenant string, n int, user string) string {
		path := fmt.Sprintf("/tenants/%s/sessions/chat-%d", tenant, n)
		a.want(http.StatusCreated, "PUT "+path, `{"user": "`+user+`"}`)
		return "POST " + path + "/resolve"
	}
	a.ok(resolve("acme", 1, "ada"), "")
	a.ok(resolve("acme", 2, "ADA"), "")
	a.refused(http.StatusTooManyRequests, "tenant_limit", resolve("acme", 3, "ada"), "", "max_live_per_user")
	a.ok(resolve("acme", 4, "bob"), "")
	a.ok(resolve("acme", 5, ""), "")
	tooFast := resolve("acme", 6, "")
	const alarm = "Tenant acme is being refused new sandboxes"
	a.Admin.Get("/").Without(alarm)
	for range 20 {
		reply := a.refused(http.StatusTooManyRequests, "tenant_limit", tooFast, "", "creates_per_minute")
		apiEqual(t, "Retry-After", reply.Header.Get("Retry-After"), "5")
	}
	a.ok(resolve("other", 1, "ada"), "")
	a.ok("POST "+apiChat+"/resolve", "").has("outcome=reused")
	a.Admin.Get("/").Want(http.StatusOK, alarm, "creates_per_minute")
	a.get("/events?type=tenant.limited").only("items").has("tenant=acme")

	minutes.Store(6)
	a.ok(tooFast, "").has("outcome=created")
	a.Admin.Get("/").Without(alarm)
}

func TestAWriterPastTheDiskLimitIsStoppedAndNamed(t *testing.T) {
	t.Parallel()
	const limit = 24 << 20
	// Each writer would end by itself at 200 MiB, and leaves the guest time to look.
	const fill = `for i in $(seq 200); do dd if=/dev/zero bs=1048576 count=1 2>/dev/null; sleep 0.05; done`
	profiles := func(on sandbox.ProviderName) []fleet.Profile {
		return []fleet.Profile{{Name: fleet.BaseProfile, Provider: on, Shape: sandbox.Shape{Disk: limit}}}
	}
	check := func(a apiCaller, files ...string) {
		bystander := a.start("sleep 300", "")
		for _, file := range files {
			a.ended(a.start(fill+" > "+file, "")).has("state=killed", "cause=out_of_disk")
			used, _ := strconv.ParseFloat(a.get(apiChat+"/resources").text("disk_bytes"), 64)
			if used < limit {
				a.t.Errorf("%s: the sandbox is said to use %v", file, used)
			}
			a.sh("ls > /dev/null; sleep 0.2; rm " + file)
		}
		a.ended(a.start("exec > /tmp/nameless; rm /tmp/nameless; "+fill, "")).has("cause=out_of_disk")
		a.sh("(" + fill + "; touch /tmp/finished) > /tmp/left 2>&1 & echo $! > /tmp/pid")
		a.sh(`while [ -e /proc/$(cat /tmp/pid) ]; do sleep 0.1; done; [ ! -e /tmp/finished ] && rm /tmp/left`)
		a.get(bystander).has("state=running")
		a.Admin.Get("/sessions/acme/chat-1").Want(http.StatusOK, "out of disk")
	}
	t.Run("local", func(t *testing.T) {
		t.Parallel()
		check(commandsStart(t, servertest.Options{Profiles: profiles("local")}), "big", "/tmp/big")
	})
	t.Run("docker", func(t *testing.T) {
		t.Parallel()
		provider, err := docker.New(docker.Options{Host: dockertest.Start(t).Host, Image: dockertest.Image, Guest: guesttest.Binaries(t)})
		apiMust(t, err)
		t.Cleanup(func() { provider.Close() })
		opts := servertest.Options{Providers: []sandbox.NamedProvider{{Name: "box", Provider: provider}}, Profiles: profiles("box")}
		check(commandsStart(t, opts), "/tmp/big", "/etc/big")
	})
}

func TestIdleStreamsCannotKeepCommandsOutOrMarkTheProvider(t *testing.T) {
	t.Parallel()
	a := commandsStart(t, servertest.Options{})
	command := a.start("echo begun; sleep 300", "")
	for range work.MaxReaders {
		followOutput(t, a.Admin, command).until("begun")
	}
	testenv.Eventually(t, commandPatience, "a refusal", func() bool {
		reply, err := a.Admin.Stream(http.MethodGet, apiRoot+command+"/output", nil)
		apiMust(t, err)
		defer reply.Body.Close()
		return reply.StatusCode == http.StatusTooManyRequests
	})
	a.sh("true")
	a.ok("POST "+command+"/signal", `{"signal": "KILL"}`)
	a.ended(command).has("state=killed")
	a.get("/events?type=provider.failing").has("items=[]")
}
