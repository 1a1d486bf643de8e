package e2e

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"io"
	"maps"
	"os"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"
	"unicode"

	"github.com/sandboard/sandboard/internal/testing/testenv"
)

// desk returns another machine, which has only the server's address and a token.
func (p *process) desk() *installation {
	in := install(p.t, "")
	in.env["SANDBOARD_URL"], in.env["SANDBOARD_TOKEN"] = p.url, adminToken
	return in
}

type ran struct {
	stdout, stderr string
	status         int
}

func (in *installation) feed(stdin io.Reader, args ...string) ran {
	in.t.Helper()
	var stdout, stderr strings.Builder
	cmd := in.command(in.t.Context(), args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, &stdout, &stderr
	_ = cmd.Run() // The status says how it went.
	return ran{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

func (in *installation) expectLocal(name, want string) {
	in.t.Helper()
	if got, err := os.ReadFile(in.path(name)); string(got) != want {
		in.t.Errorf("%s holds %.80q, want %.80q: %v", name, got, want, err)
	}
}

func TestTheCommandLine(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "bwrap", "install bubblewrap")
	in := install(t, "providers:\n"+dockerProvider(t, "box")+"  - {name: local, type: local}\n")
	server := in.start()
	for _, provider := range []string{"local", "box"} {
		name := "acme/on:" + provider
		server.call("PUT", sessionPath(name), `{"provider": "`+provider+`"}`)
		t.Run(provider, func(t *testing.T) {
			desk := server.desk()
			desk.t = t
			execHasItsStreamsAndStatus(t, desk, name)
			stopsWhenItsReaderLeaves(t, desk, api{t, server.url}, name)
			copiesBothWays(t, desk, api{t, server.url}, name)
		})
	}
	t.Run("text from a sandbox is inert", func(t *testing.T) { showsOnlyInertText(t, server) })
	t.Run("errors say what to do", func(t *testing.T) { saysWhatToDo(t, server) })
	t.Run("suspend", func(t *testing.T) { suspendsAndLifts(t, server) })
	t.Run("Ctrl-C and a restart", func(t *testing.T) { outlastsARestartAndStopsOnInterrupt(t, in, server) })
}

func execHasItsStreamsAndStatus(t *testing.T, desk *installation, name string) {
	for want, args := range map[ran][]string{
		{"out\n", "err\n", 3}:         {"--", "echo out; echo err >&2; exit 3"},
		{"a b|$HOME|;|", "", 0}:       {"--", "printf", "%s|", "a b", "$HOME", ";"},
		{"/workspace 1,2;3\n", "", 0}: {"-e", "LIST=1,2;3", "--", "echo $PWD $LIST"},
		{"", "dashboard: error: the command was killed after 1s. For longer, raise --timeout\n", 124}: {"--timeout", "1s", "--", "sleep", "30"},
	} {
		if got := desk.feed(nil, append([]string{"exec", name}, args...)...); got != want {
			t.Errorf("exec %q gave %+v, want %+v", args, got, want)
		}
	}
	// This is more than the guest keeps, and no text.
	noise := make([]byte, 6<<20)
	_, _ = rand.Read(noise)
	if got := desk.feed(bytes.NewReader(noise), "exec", name, "--", "cat"); got != (ran{stdout: string(noise)}) {
		t.Errorf("%d of %d bytes came back, with %q and status %d", len(got.stdout), len(noise), got.stderr, got.status)
	}
	if got := desk.feed(bytes.NewReader(noise), "exec", name, "--", "head -c 5 | wc -c"); got != (ran{stdout: "5\n"}) {
		t.Errorf("a command that left its input unread gave %+v", got)
	}
	var result struct {
		Stdout   string
		ExitCode int `json:"exit_code"`
	}
	got := desk.feed(nil, "exec", "--json", name, "--", "echo hi; exit 2")
	if err := json.Unmarshal([]byte(got.stdout), &result); err != nil || result.Stdout != "hi\n" || result.ExitCode != 2 || got.status != 2 {
		t.Errorf("--json gave %+v: %v", got, err)
	}
}

func stopsWhenItsReaderLeaves(t *testing.T, desk *installation, server api, name string) {
	command := desk.command(t.Context(), "exec", name, "--", "seq 9999999; sleep 600")
	out, err := command.StdoutPipe()
	must(t, err)
	must(t, command.Start())
	_, err = out.Read(make([]byte, 1))
	must(t, cmp.Or(err, out.Close()))
	_ = command.Wait() // The status says how it went.
	last := list[struct{ State string }](server, sessionPath(name)+"/commands", nil)[0]
	if command.ProcessState.ExitCode() != 141 || last.State != "killed" {
		t.Errorf("after its reader left: %s, and the command is %s", command.ProcessState, last.State)
	}
}

func copiesBothWays(t *testing.T, desk *installation, server api, name string) {
	must(t, os.CopyFS(desk.path("project"), fstest.MapFS{
		"a b+c.txt": {Data: []byte("one")}, "bin/run.sh": {Data: []byte("#!/bin/sh\necho ran"), Mode: 0o755}, "empty": {Mode: os.ModeDir},
	}))
	must(t, os.Symlink("bin/run.sh", desk.path("project/run")))
	desk.succeeds("cp", "project", name+":")
	desk.succeeds("cp", "project/.", name+":flat")
	desk.succeeds("cp", "project/a b+c.txt", name+":/workspace/flat/bin")
	desk.succeeds("cp", "project/bin/run.sh", name+":renamed")
	if out := desk.succeeds("exec", name, "--", "project/run; ./renamed; cat flat/bin/a*; ls -d flat/empty; ln -s /etc/passwd project/leak"); out != "ran\nran\noneflat/empty\n" {
		t.Errorf("what was copied in gives %q", out)
	}

	if said := desk.succeeds("cp", name+":project", "back"); !strings.Contains(said, "Left out") || !strings.Contains(said, "2 files") {
		t.Errorf("cp said %q", said)
	}
	desk.expectLocal("back/a b+c.txt", "one")
	if info, err := os.Stat(desk.path("back/run")); err != nil || info.Mode()&0o100 == 0 {
		t.Errorf("the link to the program came back as %v: %v", info, err)
	}
	if _, err := os.Lstat(desk.path("back/leak")); err == nil {
		t.Error("a link to this machine's own file was made")
	}
	must(t, os.MkdirAll(desk.path("trap/project"), 0o700))
	must(t, os.Symlink(desk.path("project/empty"), desk.path("trap/project/bin")))
	desk.refuses("bin", "cp", name+":project", "trap")
	if _, err := os.Stat(desk.path("project/empty/run.sh")); err == nil {
		t.Error("a file was written through a link, out of the folder")
	}
	desk.succeeds("exec", name, "--", "echo secret >key; chmod 600 key")
	must(t, os.WriteFile(desk.path("private"), nil, 0o600))
	for from, to := range map[string]string{"key": "key", "flat/a b+c.txt": "private"} {
		desk.succeeds("cp", name+":"+from, to)
		if info, err := os.Stat(desk.path(to)); err != nil || info.Mode().Perm() != 0o600 {
			t.Errorf("%s is no longer its owner's alone: %v, %v", to, info, err)
		}
	}
	desk.refuses("missing", "cp", name+":missing", "back/a b+c.txt")
	desk.expectLocal("back/a b+c.txt", "one")

	server.call("DELETE", sessionPath(name), "")
	if said := desk.succeeds("cp", name+":flat/bin/a b+c.txt", "saved/"); !strings.Contains(said, "from its checkpoint") {
		t.Errorf("cp said %q", said)
	}
	desk.expectLocal("saved/a b+c.txt", "one")
}

func showsOnlyInertText(t *testing.T, server *process) {
	const name, hostile = "acme/hostile", `\u001b]0;title\u0007\u009b2J\u202e\r`
	desk := server.desk()
	server.call("PUT", sessionPath(name), `{"provider": "local", "user": "eve`+hostile+`", "title": "Notes`+hostile+`"}`)
	server.call("POST", sessionPath(name)+"/exec", `{"command": "mkdir d; ln -s '/`+hostile+`' 'd/`+hostile+`'; echo 'ValueError: odd`+hostile+`' >&2; exit 1"}`)
	server.call("POST", sessionPath(name)+"/commands", `{"command": "echo serving; sleep 60", "background": true}`)
	testenv.Eventually(t, patience, "the service's output", func() bool { return strings.Contains(desk.succeeds("logs", name), "\nserving\n[still running]") })
	for want, args := range map[string][]string{
		"last turn failed": {"sessions", "EVE", "--failed"},
		`"title":"Notes`:   {"sessions", "notes", "--json"},
		"ValueError":       {"failures"},
		`"users":1`:        {"failures", "--json"},
		"[exited with 1]":  {"logs", name},
		`"kind":"stderr"`:  {"logs", name, "--json"},
		"Left out":         {"cp", name + ":d", "."},
	} {
		out := desk.succeeds(args...)
		if !strings.Contains(out, want) || strings.ContainsFunc(out, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }) {
			t.Errorf("dashboard %q printed %q", args, out)
		}
	}
}

func saysWhatToDo(t *testing.T, server *process) {
	desk := server.desk()
	desk.refuses("TENANT/SESSION", "exec", "chat", "--", "true")
	desk.refuses("one side must be", "cp", "a", "b")
	desk.refuses("use --url", "sessions", "--listen", "127.0.0.1:1")
	if got := desk.feed(nil, "exec", "acme/none", "--", "true"); got.status != 125 || !strings.Contains(got.stderr, "none") {
		t.Errorf("exec in no session gave %+v", got)
	}
	if help := desk.succeeds("exec", "--help"); strings.Contains(help, "--listen") || !strings.Contains(help, "SANDBOARD_URL") {
		t.Errorf("the help is %s", help)
	}
	for line, want := range map[string]string{"dashboard fai": "failures\n", "dashboard logs acme/hos": "acme/hostile\n", "dashboard cp --che": "--checkpoint\n"} {
		shell := server.desk()
		shell.env["COMP_LINE"] = line
		if got := shell.succeeds(); got != want {
			t.Errorf("%q is completed by %q", line, got)
		}
	}
	for remedy, change := range map[string]map[string]string{
		"Make a token":       {"SANDBOARD_TOKEN": ""},
		"make another":       {"SANDBOARD_TOKEN": "revoked"},
		"must be like https": {"SANDBOARD_URL": "ops.example.com"},
	} {
		other := server.desk()
		maps.Copy(other.env, change)
		other.refuses(remedy, "sessions")
	}
}

func suspendsAndLifts(t *testing.T, server *process) {
	const name = "acme/miner"
	desk := server.desk()
	server.call("PUT", sessionPath(name), `{"provider": "local", "user": "mal@example.com"}`)
	desk.refuses("say whom", "suspend", "acme/", "--reason", "An empty variable")
	desk.refuses("say whom", "suspend", "acme", "--user", "", "--reason", "An empty variable")
	said := strings.Fields(desk.succeeds("suspend", "acme", "--user", "mal@example.com", "--reason", "Mining"))
	desk.refuses("suspended", "exec", name, "--", "true")
	if listed := desk.succeeds("lift"); !strings.Contains(listed, "mal@example.com in acme") {
		t.Errorf("the suspensions are %s", listed)
	}
	desk.succeeds(said[len(said)-2:]...)
	desk.succeeds("exec", name, "--", "true")
}

func outlastsARestartAndStopsOnInterrupt(t *testing.T, in *installation, server *process) {
	const name = "acme/long"
	server.call("PUT", sessionPath(name), `{"provider": "box"}`)
	var printed, followed transcript
	desk := server.desk()
	logs := desk.command(t.Context(), "logs", name, "--follow")
	command := desk.command(t.Context(), "exec", name, "--", "echo before; until test -e go; do sleep 0.1; done; echo after; sleep 600")
	logs.Stdout, command.Stdout, command.Stderr = &followed, &printed, &printed
	must(t, logs.Start())
	must(t, command.Start())
	testenv.Eventually(t, patience, "the first line", func() bool {
		return printed.String() == "before\n" && strings.Contains(followed.String(), "\nbefore\n")
	})

	server.kill()
	server = in.start("--listen", strings.TrimPrefix(server.url, "http://"))
	server.call("PUT", filePath(name, "go"), "")
	testenv.Eventually(t, patience, "the second line", func() bool { return printed.String() == "before\nafter\n" })
	must(t, command.Process.Signal(syscall.SIGINT))
	if _ = command.Wait(); command.ProcessState.ExitCode() != 130 {
		t.Errorf("after Ctrl-C: %s, %q", command.ProcessState, printed.String())
	}
	testenv.Eventually(t, patience, "the stop in the log", func() bool { return strings.Contains(followed.String(), "after\n[was stopped by admin") })
	must(t, logs.Process.Signal(syscall.SIGINT))
	must(t, logs.Wait())
}
