package agent

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
	"unsafe"

	"github.com/sandboard/sandboard/internal/process"
)

const root = "/workspace"

// spawn starts a command. It needs the host's lock.
func spawn(id process.ID, spec process.Spec, secrets process.Secrets) (*child, error) {
	if err := checkStart(dirOf(spec), spec.Program); err != nil {
		return nil, err
	}
	shell, err := findShell(spec.Shell)
	if err != nil {
		return nil, err
	}
	args := []string{shell}
	if spec.Program != nil {
		args = append(args, spec.Program.Args...)
		if needsHelper(spec.Program.User) {
			args = asRoot(append([]string{"exec"}, args...)...)
		}
	} else if len(spec.Line) > 0 {
		args = append(args, "-c", "--", string(spec.Line))
	}
	c := newChild(id, spec)
	theirs, err := c.openStreams(spec)
	defer closeAll(theirs)
	if err == nil {
		c.pid, err = forkExec(id, args, spec, theirs)
	}
	if err != nil {
		closeAll(append(c.outputs, c.stdin))
		return nil, explainSpawn(err, dirOf(spec))
	}
	c.family = familyOfCommand(id, c.pid)
	c.run(spec, secrets)
	return c, nil
}

func dirOf(spec process.Spec) string { return cmp.Or(string(spec.Dir), root) }

// forkExec starts a process with a session and a mark of its own. It needs the host's lock.
func forkExec(origin process.ID, args []string, spec process.Spec, files []*os.File) (pid int, err error) {
	attributes := &syscall.ProcAttr{
		Dir: dirOf(spec),
		Env: environment(spec, dirOf(spec)),
		Sys: &syscall.SysProcAttr{Setsid: true, Setctty: spec.Terminal != process.Size{}},
	}
	for _, file := range files {
		attributes.Files = append(attributes.Files, file.Fd())
	}
	markFor(origin).wear()
	defer guestMark.wear()
	if pid, err = syscall.ForkExec(args[0], args, attributes); err != nil {
		return 0, err
	}
	// When memory runs out, Linux takes a command before the guest or the server.
	_ = os.WriteFile(fmt.Sprintf("/proc/%d/oom_score_adj", pid), []byte("1000"), 0)
	return pid, nil
}

func explainSpawn(err error, dir string) error {
	switch {
	case errors.Is(err, syscall.EACCES):
		return refuse("%s: permission denied to the sandbox's user", dir)
	case errors.Is(err, syscall.EAGAIN):
		return refuse("the sandbox is at its limit of processes")
	}
	return refuse("the command could not be started: %v", err)
}

func closeAll(files []*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}

// checkStart keeps a link from leading the working folder out of the workspace, unless it is a program's.
func checkStart(dir string, program *process.Program) error {
	if program != nil {
		if err := checkUser(program.User); err != nil {
			return err
		}
	}
	top, _ := filepath.EvalSymlinks(root)
	resolved, err := filepath.EvalSymlinks(dir)
	switch info, _ := os.Stat(dir); {
	case errors.Is(err, os.ErrNotExist):
		return err
	case err != nil:
		return refuse("%s cannot be entered: %v", dir, cmp.Or(errors.Unwrap(err), err))
	case program == nil && resolved != top && !strings.HasPrefix(resolved, top+"/"):
		return refuse("%s leads through a link to a place outside %s", dir, root)
	case info == nil || !info.IsDir():
		return refuse("%s is not a folder", dir)
	}
	return nil
}

func findShell(name string) (string, error) {
	if name == "" {
		bash, _ := exec.LookPath("bash")
		return cmp.Or(bash, "/bin/sh"), nil
	}
	path, err := exec.LookPath(name)
	if err != nil {
		return "", refuse("the sandbox has no shell or program %q", name)
	}
	return path, nil
}

func environment(spec process.Spec, dir string) (list []string) {
	env := map[string]string{}
	for _, pair := range os.Environ() {
		name, value, _ := strings.Cut(pair, "=")
		env[name] = value
	}
	if env["PWD"] = dir; spec.Terminal != (process.Size{}) {
		env["TERM"] = "xterm-256color"
		env["LANG"] = cmp.Or(env["LANG"], "C.UTF-8")
	}
	if spec.Program != nil {
		env["HOME"], env["USER"] = process.Home, ownName()
		if needsHelper(spec.Program.User) {
			env["HOME"], env["USER"] = "/root", rootUser
		}
	}
	if spec.TraceParent != "" {
		env["TRACEPARENT"] = spec.TraceParent
	}
	maps.Copy(env, spec.Defaults)
	maps.Copy(env, spec.Env)
	for name, value := range env {
		list = append(list, name+"="+value)
	}
	return list
}

// openStreams keeps our ends, and returns the process's three.
func (c *child) openStreams(spec process.Spec) (theirs []*os.File, err error) {
	if c.terminal {
		master, slave, err := openTerminal(spec.Terminal)
		c.stdin, c.outputs = master, []*os.File{master}
		return []*os.File{slave, slave, slave}, err
	}
	for i := range 3 {
		read, write, err := os.Pipe()
		if err != nil {
			return theirs, err
		}
		if i == 0 {
			c.stdin, theirs = write, append(theirs, read)
		} else {
			c.outputs, theirs = append(c.outputs, read), append(theirs, write)
		}
	}
	if !spec.Stdin {
		// Not an empty pipe: some programs read one in place of the files that they were given.
		closeAll([]*os.File{c.stdin, theirs[0]})
		theirs[0], err = os.Open(os.DevNull)
	}
	return theirs, err
}

func openTerminal(size process.Size) (master, slave *os.File, err error) {
	if master, err = os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0); err != nil {
		return nil, nil, err
	}
	var locked, number uint32
	err = cmp.Or(ioctl(master, syscall.TIOCSPTLCK, unsafe.Pointer(&locked)), ioctl(master, syscall.TIOCGPTN, unsafe.Pointer(&number)), resize(master, size)) //nolint:gosec // An ioctl takes a pointer.
	if err == nil {
		slave, err = os.OpenFile("/dev/pts/"+strconv.Itoa(int(number)), os.O_RDWR|syscall.O_NOCTTY, 0)
	}
	return master, slave, cmp.Or(err, expectUTF8(master))
}

// expectUTF8 makes Backspace take a whole character.
func expectUTF8(terminal *os.File) error {
	var modes syscall.Termios
	if err := ioctl(terminal, syscall.TCGETS, unsafe.Pointer(&modes)); err != nil { //nolint:gosec // As above.
		return err
	}
	modes.Iflag |= syscall.IUTF8
	return ioctl(terminal, syscall.TCSETS, unsafe.Pointer(&modes)) //nolint:gosec // As above.
}

func resize(terminal *os.File, size process.Size) error {
	if ioctl(terminal, syscall.TIOCSWINSZ, unsafe.Pointer(&[4]uint16{size.Rows, size.Cols})) != nil { //nolint:gosec // As above.
		return refuse("the command has no terminal, or has ended")
	}
	return nil
}

// ioctl leaves the file non-blocking, which Fd would not.
func ioctl(file *os.File, request uintptr, arg unsafe.Pointer) error {
	raw, err := file.SyscallConn()
	if err != nil {
		return err
	}
	var errno syscall.Errno
	if err := raw.Control(func(fd uintptr) { _, _, errno = syscall.Syscall(syscall.SYS_IOCTL, fd, request, uintptr(arg)) }); err != nil || errno == 0 {
		return err
	}
	return errno
}

// killAfter returns a timer that never fires if d is zero.
func (c *child) killAfter(d time.Duration, cause process.Cause) *time.Timer {
	timer := time.AfterFunc(cmp.Or(d, time.Hour), func() { _ = c.signal(process.Kill, cause) })
	if d == 0 {
		timer.Stop()
	}
	return timer
}
