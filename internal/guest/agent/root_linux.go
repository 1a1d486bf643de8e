package agent

import (
	"errors"
	"net"
	"net/http"
	"os"
	"strconv"
	"syscall"
	"time"
)

// Where a profile allows root, the sandbox has a copy of the guest at [RootHelper], which is setuid.
// So a command as root is a child like any other. That copy may be of an older build: its arguments must stay as they are.

const (
	rootUser = "root"
	// rootSocket is where the helper answers calls about files.
	rootSocket = "/tmp/.sandboard-root"
)

// needsHelper reports whether a call for a user has to go through the helper.
func needsHelper(user string) bool { return user == rootUser && hasHelper() }

func hasHelper() bool {
	info, err := os.Stat(RootHelper)
	return err == nil && info.Mode()&os.ModeSetuid != 0 && os.Getuid() != 0
}

func asRoot(args ...string) []string { return append([]string{RootHelper, Role, rootUser}, args...) }

// runAsRoot is the helper's main function.
func runAsRoot(args []string) error {
	if err := errors.Join(syscall.Setresuid(0, 0, 0), syscall.Setresgid(0, 0, 0), syscall.Setgroups(nil)); err != nil {
		return err
	}
	switch {
	case len(args) > 1 && args[0] == "exec":
		return syscall.Exec(args[1], args[1:], os.Environ()) //nolint:gosec // Running it is what the helper is for.
	case len(args) == 3 && args[0] == "signal":
		return syscall.Kill(int(integer(args[1])), syscall.Signal(integer(args[2])))
	case len(args) == 1 && args[0] == "files":
		return daemon(rootSocket, 0)
	}
	return errors.New("unknown arguments")
}

// startHelper does not wait, since the guest reaps all of its children in one place.
func startHelper(args ...string) error {
	_, err := syscall.ForkExec(RootHelper, asRoot(args...), &syscall.ProcAttr{Dir: "/", Sys: &syscall.SysProcAttr{Setsid: true}})
	return err
}

// signalAnyone is kill(2), for root's processes too.
func signalAnyone(pid int, signal syscall.Signal) error {
	err := syscall.Kill(pid, signal)
	if isForbidden(err) && hasHelper() {
		return startHelper("signal", strconv.Itoa(pid), strconv.Itoa(int(signal)))
	}
	return err
}

// passOnToRoot has the helper answer a call about files.
func passOnToRoot(w http.ResponseWriter, r *http.Request) error {
	conn, err := net.Dial("unix", rootSocket)
	if err != nil {
		if err := startHelper("files"); err != nil {
			return err
		}
		conn, err = awaitSocket(rootSocket)
	}
	if err != nil {
		return err
	}
	_ = conn.Close()
	resp, err := callSibling(r.Context(), rootSocket, r.Method, r.URL.RequestURI(), r.Body)
	if err != nil {
		return err
	}
	relay(w, resp)
	return nil
}

func awaitSocket(socket string) (conn net.Conn, err error) {
	for began := time.Now(); time.Since(began) < 10*time.Second; time.Sleep(2 * time.Millisecond) {
		if conn, err = net.Dial("unix", socket); err == nil {
			break
		}
	}
	return conn, err
}
