package local

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandboard/sandboard/internal/guest/agent"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

// guestIdle is how long a machine with nothing to do stays.
var guestIdle = 10 * time.Second

// machine is what one sandbox is made of.
type machine struct {
	id                      sandbox.ID
	workspace, tmp, program string
	// socket is where the guest listens.
	socket *os.File
}

// launch is a bubblewrap command with the descriptors that it is given.
type launch struct {
	*exec.Cmd
	args []string
	// ours are closed once it has started.
	ours []*os.File
	err  error
}

func (l *launch) add(args ...string) { l.args = append(l.args, args...) }

// pass gives bubblewrap a file, and returns its number there.
func (l *launch) pass(file *os.File) string {
	l.ExtraFiles = append(l.ExtraFiles, file)
	return strconv.Itoa(syscall.Stderr + len(l.ExtraFiles))
}

func (l *launch) pipe() (read, write *os.File) {
	read, write, err := os.Pipe()
	l.ours, l.err = append(l.ours, read, write), cmp.Or(l.err, err)
	return read, write
}

func (l *launch) close() {
	for _, file := range l.ours {
		_ = file.Close()
	}
}

// start returns the process id of the guest.
func (j jail) start(m machine) (pid int, err error) {
	if err := unix.Access(m.program, unix.X_OK); err != nil {
		return 0, fmt.Errorf("the guest program %s: %w", m.program, err)
	}
	err = inView([]string{m.workspace, m.tmp, m.program}, func(paths []string) error {
		m.workspace, m.tmp, m.program = paths[0], paths[1], paths[2]
		pid, err = j.launch(m)
		return err
	})
	return pid, err
}

func (j jail) launch(m machine) (int, error) {
	const guestPath = "/run/" + agent.Role
	l := &launch{Cmd: exec.Command(j.program), args: j.confinement()}
	defer l.close()
	l.pass(m.socket)
	for _, file := range machineFiles {
		read, write := l.pipe()
		_, _ = io.WriteString(write, file[1]) // It fits in the pipe.
		_ = write.Close()
		l.add("--file", l.pass(read), file[0])
	}
	// Read-only, or a command could overwrite the program through /proc.
	l.add("--ro-bind", m.program, guestPath, "--bind", m.workspace, string(workspace.Root), "--bind", m.tmp, "/tmp",
		"--symlink", "/tmp", "/var/tmp", "--symlink", string(workspace.Root), "/home/user")
	inCgroup := j.cgroups.make(m.id, j.limits)
	if inCgroup {
		l.add(j.cgroups.mounts(m.id)...)
	}
	l.add("--remount-ro", "/dev", "--remount-ro", "/", "--as-pid-1", "--chdir", "/")
	for _, pair := range [][2]string{{"PATH", "/usr/local/bin:/usr/bin:/bin"}, {"HOME", string(workspace.Root)}, {"USER", userName}, {"LANG", "C.UTF-8"}} {
		l.add("--setenv", pair[0], pair[1])
	}
	info, toInfo := l.pipe()
	l.add("--info-fd", l.pass(toInfo))
	// bubblewrap waits for its arguments, so it can be put in its cgroup and network first.
	args, toArgs := l.pipe()
	l.Args = append(l.Args, "--args", l.pass(args), guestPath, agent.Role, "init", fmt.Sprint("-memory=", j.memory), fmt.Sprint("-pids=", j.pids),
		fmt.Sprint("-watch-memory=", !inCgroup), fmt.Sprint("-idle=", guestIdle))
	complaints, toComplaints := l.pipe()
	l.Env, l.Dir, l.Stderr, l.SysProcAttr = []string{}, "/", toComplaints, &syscall.SysProcAttr{Setsid: true, Credential: commandUser()}
	var alive *os.File
	if j.pasta != "" {
		var toAlive *os.File
		alive, toAlive = l.pipe()
		l.ours = append(l.ours, toAlive)
		l.pass(toAlive) // The guest holds it, and so keeps pasta running.
		l.Path, l.Args = j.unshare, j.inNewNetwork(l.Args)
	}
	// Under root, inView has given us a thread to spend.
	inherits := inCgroup && isRoot() && !j.cgroups.v2
	if inherits {
		l.err = cmp.Or(l.err, j.cgroups.enterThread(m.id))
	}
	if l.err != nil {
		return 0, l.err
	}
	if err := l.Start(); err != nil {
		return 0, err
	}
	_, _, _ = args.Close(), toInfo.Close(), toComplaints.Close()
	go func() {
		_ = l.Wait() // How it ended makes no difference.
		j.cgroups.remove(m.id)
	}()
	err := j.prepare(m.id, l.Process.Pid, inCgroup && !inherits, alive)
	if err != nil {
		_ = l.Process.Kill()
		return 0, err
	}
	_, _ = io.WriteString(toArgs, strings.Join(l.args, "\x00")+"\x00") // If bubblewrap has exited, it says why.
	_ = toArgs.Close()
	var started struct {
		PID int `json:"child-pid"`
	}
	if json.NewDecoder(info).Decode(&started) != nil || started.PID <= 1 {
		_ = complaints.SetReadDeadline(time.Now().Add(time.Second))
		said, _ := io.ReadAll(io.LimitReader(complaints, 500))
		return 0, fmt.Errorf("bubblewrap could not start the sandbox: %s", strings.TrimSpace(string(said)))
	}
	return started.PID, nil
}

func (j jail) prepare(id sandbox.ID, pid int, enterCgroup bool, alive *os.File) error {
	// All that it starts inherits this, so the kernel kills any of them before the server.
	_ = os.WriteFile(fmt.Sprintf("/proc/%d/oom_score_adj", pid), []byte("500"), 0)
	if enterCgroup {
		if err := j.cgroups.enter(id, pid); err != nil {
			return err
		}
	}
	if alive != nil {
		return j.connectNetwork(pid, alive)
	}
	return nil
}
