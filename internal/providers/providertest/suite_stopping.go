package providertest

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/testing/testenv"
	"github.com/sandboard/sandboard/internal/workspace"
)

// scattered is how many processes scatter leaves in the file of its name.
const scattered = 6

// scatter starts processes that get away from their command in every usual way, and then prints "up".
func scatter(name string) string {
	return fmt.Sprintf(`export F=/tmp/%s; note='echo $$ >> $F; exec sleep 300'
		timeout 300 sh -c "$note" 2>&1 | cat &
		setsid sh -c "$note" &
		(trap "" HUP; setsid env -i F=$F sh -c "$note" </dev/null >/dev/null 2>&1 &)
		setsid sh -c "trap '' TERM; $note" &
		setsid sh -c 'echo $$ >> $F; kill -STOP $$' &
		(setsid sh -c 'trap "echo > $F.cleaned; exit" TERM; echo $$ >> $F; sleep 300 & wait' &)
		until [ "$(cat $F 2>/dev/null | wc -l)" -ge %d ]; do sleep 0.01; done; echo up`, name, scattered)
}

// alive counts those of scatter's processes that the kernel still runs.
func (b box) alive(t *testing.T, name string) int {
	t.Helper()
	states := b.sh(t, fmt.Sprintf(`for p in $(cat /tmp/%s); do cut -d' ' -f3 /proc/$p/stat 2>/dev/null; done; true`, name))
	return len(strings.Fields(strings.ReplaceAll(states, "Z", "")))
}

func (b box) startScattering(t *testing.T, name, then string) process.ID {
	t.Helper()
	id := process.ID(name)
	command := sandbox.Command{Line: scatter(name) + "\n" + then, Shell: sandbox.DefaultShell}
	must(t, errOf(b.host.Start(t.Context(), id, command.Spec())))
	testenv.Eventually(t, patience, "the command to start its processes", func() bool {
		status, err := b.host.Status(t.Context(), id)
		return err == nil && status.Printed > 0 && b.alive(t, name) == scattered
	})
	return id
}

func (b box) exitOf(t *testing.T, id process.ID) process.Exit {
	t.Helper()
	exit, err := b.host.Follow(t.Context(), id, process.Follow{}, func(process.Chunk) error { return nil })
	must(t, err)
	return exit
}

func (b box) stopsAllAndOnlyItsOwn(t *testing.T) {
	stopped := b.startScattering(t, "stopped", "trap 'exit 0' TERM; wait")
	killed := b.startScattering(t, "killed", "wait")

	// The grace is long, so that a slow machine cannot cut the cleanup short. A kill does that.
	must(t, b.host.Stop(t.Context(), stopped, time.Hour))
	testenv.Eventually(t, patience, "all but the one that ignores TERM to end", func() bool {
		return b.alive(t, "stopped") == 1
	})
	b.sh(t, "test -e /tmp/stopped.cleaned")
	must(t, b.host.Stop(t.Context(), stopped, time.Millisecond))
	if exit := b.exitOf(t, stopped); exit.Cause != process.CauseSignal || exit.Survivors != 0 {
		t.Errorf("a stopped command ended with %+v", exit)
	}
	if own, others := b.alive(t, "stopped"), b.alive(t, "killed"); own != 0 || others != scattered {
		t.Errorf("a stop left %d of its own processes, and %d of another command's %d", own, others, scattered)
	}

	must(t, b.host.Signal(t.Context(), killed, process.Kill, process.CauseHangUp))
	if exit, left := b.exitOf(t, killed), b.alive(t, "killed"); exit.Cause != process.CauseHangUp || left != 0 {
		t.Errorf("a killed command ended with %+v, and left %d processes", exit, left)
	}
}

func (b box) listsAndStopsLeftovers(t *testing.T) {
	ctx := t.Context()
	b.write(t, "held/log", "")
	line := `(setsid sh -c 'exec 3>>held/log; echo $$ > /tmp/holder; exec sleep 301' &)
		until [ -s /tmp/holder ]; do sleep 0.01; done`
	must(t, errOf(b.host.Start(ctx, "leaver", sandbox.Command{Line: line}.Spec())))
	b.exitOf(t, "leaver")
	pid, _ := strconv.Atoi(strings.TrimSpace(b.sh(t, "cat /tmp/holder")))

	resources, err := b.host.Resources(ctx, true)
	must(t, err)
	i := slices.IndexFunc(resources.Processes, func(p process.Info) bool { return p.PID == pid })
	if i < 0 || resources.Processes[i].Origin != "leaver" || !resources.Processes[i].Leftover {
		t.Fatalf("process %d is not listed as left by its command: %+v", pid, resources.Processes)
	}
	holder := resources.Processes[i]
	for _, p := range resources.Processes {
		if strings.Contains(p.Command, "sandboard-guest") || strings.Contains(p.Command, process.KeepAlive) {
			t.Errorf("one of our own processes is listed: %q", p.Command)
		}
	}
	for path, want := range map[workspace.Path]bool{At("held"): true, At("held/log"): true, At("held/lo"): false} {
		writers, err := b.host.Writers(ctx, []workspace.Path{path})
		must(t, err)
		if got := len(writers) == 1 && writers[0].Identity == holder.Identity; got != want {
			t.Errorf("the writers of %s are %+v", path, writers)
		}
	}

	guest, _ := strconv.Atoi(strings.TrimSpace(b.sh(t, "echo $PPID")))
	wantErr(t, "the guest, as a process", errOf(b.host.Process(ctx, guest)), process.ErrUnknown)
	earlier := process.Identity{PID: pid, Started: holder.Started - 1}
	wantErr(t, "another process with that id", errOf(b.host.SignalProcess(ctx, earlier, process.Kill, 0)), process.ErrUnknown)
	if before := b.alive(t, "holder"); before != 1 {
		t.Fatal("a signal for another process ended it")
	}
	survivors, err := b.host.SignalProcess(ctx, holder.Identity, process.TermThenKill, patience)
	if left := b.alive(t, "holder"); err != nil || survivors != 0 || left != 0 {
		t.Errorf("its stop gave %d survivors and %v, and left %d", survivors, err, left)
	}
}
