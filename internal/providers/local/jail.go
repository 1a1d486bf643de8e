package local

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/sandboard/sandboard/internal/workspace"
)

// systemPaths are all that a command sees of the host, and only to read.
var systemPaths = []string{
	"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc/alternatives", "/etc/ld.so.cache", "/etc/fonts",
	"/etc/ssl/certs", "/etc/pki/tls/certs", "/etc/pki/ca-trust", "/etc/services", "/etc/protocols", "/etc/os-release", "/etc/mime.types",
	"/etc/matplotlibrc",
}

// jail starts sandboxes under bubblewrap, or says why it cannot.
type jail struct {
	program string
	// self is the server's own program, which can act as the guest.
	self string
	// recent is set from bubblewrap 0.8, which can bound a tmpfs and forbid
	// further user namespaces.
	recent bool
	limits
	cgroups cgroups
	// These programs are set if sandboxes reach the internet.
	pasta, unshare, nsenter, ip string
	problem                     string
}

// newJail tries a real command, because bubblewrap can be installed and yet
// forbidden by the kernel or by a container.
func newJail(opts Options, dir string) jail {
	if runtime.GOOS != "linux" {
		return jail{problem: "the local provider runs commands only on Linux, under bubblewrap: use a docker or e2b provider here"}
	}
	program, err := exec.LookPath(cmp.Or(opts.Bubblewrap, "bwrap"))
	if err != nil {
		return jail{problem: "the local provider runs commands under bubblewrap, which is not installed: " +
			"install it (apt install bubblewrap, or dnf install bubblewrap) and restart"}
	}
	if shared := sharedWithCommands(dir); shared != "" {
		return jail{problem: fmt.Sprintf("commands are off, because each could read all sandboxes: move the data folder out of %s", shared)}
	}
	sealInherited()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	help, _ := exec.CommandContext(ctx, program, "--help").Output() // A broken program fails the trial.
	j := jail{program: program, recent: strings.Contains(string(help), "--disable-userns"), cgroups: findCgroups()}
	j.self, _ = os.Executable()
	j.limits = j.cgroups.limitsFor(opts)
	if err := j.try(ctx); err != nil {
		j.problem = fmt.Sprintf("bubblewrap does not work here (%v): allow unprivileged user namespaces and restart, or use a docker or e2b provider. "+
			"From Ubuntu 24.04, AppArmor forbids them (kernel.apparmor_restrict_unprivileged_userns): "+
			"load the profile bwrap-userns-restrict from the package apparmor-profiles, or set that to 0", err)
	} else if opts.Internet {
		j.problem = j.addInternet(ctx)
	}
	return j
}

// addInternet returns what keeps sandboxes from having a network, if anything does.
func (j *jail) addInternet(ctx context.Context) (problem string) {
	var err error
	if j.pasta, err = exec.LookPath("pasta"); err != nil {
		return "internet: true needs pasta, which is not installed: " +
			"install it (apt install passt, or dnf install passt) and restart"
	}
	if j.unshare, err = exec.LookPath("unshare"); err != nil {
		return "internet: true needs unshare: install util-linux and restart"
	}
	if j.nsenter, err = exec.LookPath("nsenter"); err != nil {
		return "internet: true needs nsenter: install util-linux and restart"
	}
	if j.ip, err = exec.LookPath("ip"); err != nil {
		return "internet: true needs ip, to keep sandboxes from private addresses: " +
			"install it (apt install iproute2, or dnf install iproute) and restart"
	}
	if err := j.try(ctx); err != nil {
		return fmt.Sprintf("internet: true does not work here (%v): it needs user namespaces for unshare and pasta too, "+
			"and util-linux 2.35 or later. From Ubuntu 24.04, the AppArmor profile for bubblewrap is not enough: "+
			"set kernel.apparmor_restrict_unprivileged_userns to 0 and restart, or use a docker provider", err)
	}
	// A machine that is still booting may get its route later, and pasta works from then on.
	if hasDefaultRoute(os.Getpid()) {
		if err := j.tryPasta(ctx); err != nil {
			return fmt.Sprintf("internet: true does not work here: %v", err)
		}
	}
	return ""
}

// sealInherited keeps the open files that the server was started with from
// reaching commands. Go does that only for the files that it opens itself.
func sealInherited() {
	open, _ := os.ReadDir("/proc/self/fd")
	for _, entry := range open {
		if fd, _ := strconv.Atoi(entry.Name()); fd > syscall.Stderr {
			syscall.CloseOnExec(fd)
		}
	}
}

func sharedWithCommands(dir string) string {
	dir, _ = filepath.EvalSymlinks(dir)
	for _, system := range systemPaths {
		if resolved, err := filepath.EvalSymlinks(system); err == nil && strings.HasPrefix(dir, resolved+"/") {
			return system
		}
	}
	return ""
}

// try needs no room, so that a full disk does not turn commands off.
func (j jail) try(ctx context.Context) error {
	return inView([]string{"/usr"}, func([]string) error {
		const word = "confined"
		bwrap := j.trial(ctx, "echo "+word)
		if output, err := bwrap.CombinedOutput(); err != nil || !strings.Contains(string(output), word) {
			return fmt.Errorf("%.500s", cmp.Or(strings.TrimSpace(string(output)), fmt.Sprint(err)))
		}
		return nil
	})
}

// tryPasta connects a command that only waits, and so sends nothing.
func (j jail) tryPasta(ctx context.Context) error {
	alive, toAlive, err := os.Pipe()
	if err != nil {
		return err
	}
	defer alive.Close()
	defer toAlive.Close()
	bwrap := j.trial(ctx, "read -r _")
	bwrap.Stdin = alive
	if err := bwrap.Start(); err != nil {
		return err
	}
	err = j.connectNetwork(bwrap.Process.Pid, alive)
	_ = toAlive.Close() // This ends both the command and pasta.
	_ = bwrap.Wait()
	return err
}

// trial runs a script through the same programs as a sandbox's guest.
func (j jail) trial(ctx context.Context, script string) *exec.Cmd {
	args := slices.Concat([]string{j.program}, j.confinement(), []string{"/bin/sh", "-c", script})
	args = j.inNewNetwork(args)
	bwrap := exec.CommandContext(ctx, args[0], args[1:]...)
	bwrap.Env, bwrap.Dir = []string{}, "/"
	bwrap.SysProcAttr = &syscall.SysProcAttr{Credential: commandUser()}
	return bwrap
}

// inNewNetwork wraps a command line, if sandboxes reach the internet. Only the maker of a namespace
// may let pasta in, so root cannot make it for the user. The user is root in it, in order to set its routes.
// bubblewrap then takes the sandbox into a further user namespace, from which they cannot be changed.
func (j jail) inNewNetwork(args []string) []string {
	if j.unshare == "" {
		return args
	}
	return append([]string{j.unshare, "--map-root-user", "--net", "--"}, args...)
}

// confinement is what every sandbox has, whatever its files.
func (j jail) confinement() []string {
	args := []string{"--unshare-all", "--unshare-user", "--uid", userID, "--gid", userID, "--new-session", "--cap-drop", "ALL", "--hostname", "sandbox"}
	if j.unshare != "" {
		args = append(args, "--share-net") // The network is the one that unshare has made.
	}
	for _, path := range systemPaths {
		args = append(args, "--ro-bind-try", path, path)
	}
	args = append(args, "--proc", "/proc", "--dev", "/dev")
	// What is in /dev/shm counts as memory, and no process can be killed to free it.
	if j.recent {
		args = append(args, "--disable-userns", "--size", strconv.FormatInt(min(j.memory/4, 1<<30), 10))
	}
	return append(args, "--tmpfs", "/dev/shm")
}

const (
	userID = "1000"
	// userName is the one that programs written for E2B expect. The user answers to userAlias too.
	userName   = "user"
	userAlias  = "sandbox"
	userEntry  = ":x:" + userID + ":" + userID + "::" + string(workspace.Root) + ":/bin/sh\n"
	groupEntry = ":x:" + userID + ":\n"
)

// machineFiles are what programs expect of any Linux machine.
var machineFiles = [][2]string{
	{"/etc/passwd", "root:x:0:0::/root:/bin/sh\n" + userName + userEntry + userAlias + userEntry + "nobody:x:65534:65534::/:/bin/false\n"},
	{"/etc/group", "root:x:0:\n" + userName + groupEntry + userAlias + groupEntry + "nogroup:x:65534:\n"},
	{"/etc/hosts", "127.0.0.1 localhost sandbox\n::1 localhost\n"},
	{"/etc/hostname", "sandbox\n"},
	{"/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n"},
	{"/etc/resolv.conf", "nameserver " + nameServer + "\n"},
}
