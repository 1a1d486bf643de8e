package dbtest

import (
	"context"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"
)

// Pair is a PostgreSQL primary and its streaming standby, which stop when the test ends.
type Pair struct {
	Primary, Standby *Node
	// URL names both servers, the primary first.
	URL string
}

// Node is one server of a [Pair].
type Node struct {
	t   testing.TB
	dir string
	// running is nil while it is stopped.
	running *server
}

// StartPair returns once the standby has a copy of the primary.
func StartPair(t testing.TB) Pair {
	t.Helper()
	requirePostgres(t)
	primary, standby := newNode(t), newNode(t)
	primary.run("initdb", "-U", "sandboard", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync")
	primary.start()
	standby.run("pg_basebackup", "-h", primary.dir, "-p", "5432", "-U", "sandboard",
		"--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--no-manifest")
	standby.start()
	hosts := url.Values{"host": {primary.dir + "," + standby.dir}, "port": {"5432"}, "user": {"sandboard"}}
	return Pair{primary, standby, "postgres:///postgres?" + hosts.Encode()}
}

func newNode(t testing.TB) *Node {
	dir, err := newServerDir()
	must(t, err)
	n := &Node{t: t, dir: dir}
	t.Cleanup(func() {
		n.Stop()
		must(t, os.RemoveAll(dir))
	})
	return n
}

// run has one of PostgreSQL's programs make the node's data folder.
func (n *Node) run(program string, args ...string) {
	n.t.Helper()
	args = append(args, "-D", filepath.Join(n.dir, "data"))
	cmd := exec.CommandContext(n.t.Context(), filepath.Join(postgresPrograms(), program), args...)
	user, err := unprivileged(n.dir)
	must(n.t, err)
	cmd.Dir, cmd.SysProcAttr = n.dir, &syscall.SysProcAttr{Credential: user}
	if output, err := cmd.CombinedOutput(); err != nil {
		n.t.Fatalf("%s: %v\n%s", program, err, output)
	}
}

func (n *Node) start() {
	n.t.Helper()
	var err error
	n.running, err = startServer(n.dir, serveUntilClosed("INT"))
	must(n.t, err)
}

// Stop cuts off the node's clients, and ends once its standby has all that was committed.
func (n *Node) Stop() {
	if n.running != nil {
		_ = n.running.keepAlive.Close()
		<-n.running.exited
		n.running = nil
	}
}

// StartAsStandby brings a stopped primary back read-only, following another node.
func (n *Node) StartAsStandby(of *Node) {
	n.t.Helper()
	follow := "primary_conninfo = 'host=" + of.dir + " port=5432 user=sandboard'\n"
	for name, content := range map[string]string{"standby.signal": "", "postgresql.auto.conf": follow} {
		must(n.t, os.WriteFile(filepath.Join(n.dir, "data", name), []byte(content), 0o644)) //nolint:gosec // The server's user reads it.
	}
	n.start()
}

// Promote returns once a standby takes writes.
func (n *Node) Promote() { n.Exec("SELECT pg_promote()") }

// Fence makes a primary refuse writes and keep its connections, as some failover tools do.
func (n *Node) Fence() {
	n.Exec("ALTER SYSTEM SET default_transaction_read_only = on")
	n.Exec("SELECT pg_reload_conf()")
}

// Exec runs a statement on this node.
func (n *Node) Exec(statement string) {
	n.t.Helper()
	must(n.t, n.running.exec(statement))
}

// Count runs a query for one number on this node.
func (n *Node) Count(query string) (count int) {
	n.t.Helper()
	conn, err := pgx.Connect(n.t.Context(), n.URL())
	must(n.t, err)
	defer func() { _ = conn.Close(context.Background()) }()
	must(n.t, conn.QueryRow(n.t.Context(), query).Scan(&count))
	return count
}

// URL names this node alone.
func (n *Node) URL() string { return n.running.url("postgres") }
