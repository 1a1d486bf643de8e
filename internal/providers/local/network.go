package local

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/sandboard/sandboard/internal/outbound"
)

// nameServer is an address at which pasta passes questions on to the host's resolver.
const nameServer = "169.254.1.53"

// pastaScript keeps pasta running until its standard input ends, which is when the sandbox does.
const pastaScript = `"$@" </dev/null & read -r _; kill $!`

// connectNetwork gives a process's network namespace a way out. No port is forwarded
// in either direction, and the gateway's address does not lead to the host.
func (j jail) connectNetwork(pid int, alive *os.File) error {
	// The namespace is whole once unshare has become bubblewrap.
	if !within(func() bool {
		name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", pid))
		return filepath.Base(j.program)+"\n" == string(name)
	}) {
		return errors.New("unshare gave the sandbox no network; it needs user namespaces, and util-linux 2.35 or later")
	}
	complaints, toComplaints, err := os.Pipe()
	if err != nil {
		return err
	}
	defer complaints.Close()
	pasta := exec.Command("/bin/sh", "-c", pastaScript, "sh", j.pasta, "--foreground", "--quiet", "--config-net", "--ipv4-only", "--no-map-gw",
		"-t", "none", "-u", "none", "-T", "none", "-U", "none", "--dns-forward", nameServer, strconv.Itoa(pid))
	pasta.Env, pasta.Dir, pasta.Stdin, pasta.Stderr = []string{}, "/", alive, toComplaints
	pasta.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Credential: commandUser()}
	if err := cmp.Or(pasta.Start(), toComplaints.Close()); err != nil {
		return err
	}
	go func() { _ = pasta.Wait() }()
	if within(func() bool { return hasDefaultRoute(pid) }) {
		return j.forbidPrivate(pid)
	}
	_ = complaints.SetReadDeadline(time.Now().Add(100 * time.Millisecond))
	said, _ := io.ReadAll(io.LimitReader(complaints, 500))
	return fmt.Errorf("pasta gave the sandbox no network; it needs a default route and the use of /dev/net/tun: %s", strings.TrimSpace(string(said)))
}

// forbidPrivate keeps a network namespace from the host's own networks, and from a cloud's metadata service.
// It comes after pasta's route, whose gateway would be refused too.
func (j jail) forbidPrivate(pid int) error {
	rules := "rule add priority 1 to " + nameServer + " ipproto udp dport 53 lookup main\n"
	for _, private := range outbound.PrivateIPv4 {
		rules += "rule add priority 2 to " + private.String() + " prohibit\n"
	}
	ip := exec.Command(j.nsenter, "--target", strconv.Itoa(pid), "--user", "--net", "--preserve-credentials", "--", j.ip, "-batch", "-")
	ip.Env, ip.Dir, ip.Stdin = []string{}, "/", strings.NewReader(rules)
	ip.SysProcAttr = &syscall.SysProcAttr{Credential: commandUser()}
	if said, err := ip.CombinedOutput(); err != nil {
		return fmt.Errorf("ip could not keep the sandbox from private addresses: %.500s: %w", strings.TrimSpace(string(said)), err)
	}
	return nil
}

func hasDefaultRoute(pid int) bool {
	routes, _ := os.ReadFile(fmt.Sprintf("/proc/%d/net/route", pid))
	for line := range strings.Lines(string(routes)) {
		if fields := strings.Fields(line); len(fields) > 1 && fields[1] == "00000000" {
			return true
		}
	}
	return false
}

// within reports whether a step of the set-up is done within a few seconds.
func within(done func() bool) bool {
	for began := time.Now(); time.Since(began) < 5*time.Second; time.Sleep(time.Millisecond) {
		if done() {
			return true
		}
	}
	return false
}
