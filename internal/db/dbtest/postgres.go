package dbtest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sandboard/sandboard/internal/ident"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

// PostgresURL returns the URL of a database with no tables, which is dropped when
// the test ends. The tests of one package share a server.
func PostgresURL(t testing.TB) string {
	t.Helper()
	requirePostgres(t)
	s, err := sharedServer()
	must(t, err)
	name := ident.New[string]("test_")
	must(t, s.exec("CREATE DATABASE "+name))
	t.Cleanup(func() { must(t, s.exec("DROP DATABASE "+name+" WITH (FORCE)")) })
	return s.url(name)
}

func requirePostgres(t testing.TB) {
	t.Helper()
	if postgresPrograms() == "" {
		testenv.Missing(t, "PostgreSQL's initdb was not found: install the postgresql package")
	}
}

// postgresPrograms returns the folder of the server's programs, which Debian keeps off the PATH.
var postgresPrograms = sync.OnceValue(func() string {
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if path, err := exec.LookPath("initdb"); err == nil {
		found = append(found, path)
	}
	if len(found) == 0 {
		return ""
	}
	// A link to initdb need not have the other programs beside it.
	initdb, err := filepath.EvalSymlinks(found[len(found)-1])
	if err != nil {
		return ""
	}
	return filepath.Dir(initdb)
})

// createAndRemove begins the script of a server whose folder goes with it.
const createAndRemove = `
trap 'rm -rf "$dir"' EXIT
"$programs/initdb" -D "$dir/data" -U sandboard -A trust -E UTF8 --locale=C --no-sync >/dev/null || exit
`

// serveUntilClosed is a script that runs a server on a socket in its folder, and signals
// it once standard input closes. So the server ends even if the tests are killed.
func serveUntilClosed(signal string) string {
	return `
"$programs/postgres" -D "$dir/data" -k "$dir" -p 5432 -c listen_addresses= -c max_connections=300 \
	-c fsync=off -c full_page_writes=off </dev/null &
server=$!
read -r _
kill -` + signal + ` $server
wait $server
`
}

type server struct {
	dir string
	// keepAlive is never written to. The kernel closes it when this process ends.
	keepAlive *os.File
	exited    chan error
}

var sharedServer = sync.OnceValues(func() (*server, error) {
	dir, err := newServerDir()
	if err != nil {
		return nil, err
	}
	return startServer(dir, createAndRemove+serveUntilClosed("QUIT"))
})

// newServerDir avoids TMPDIR, which may be too long for a socket's path, or closed to the server's user.
func newServerDir() (string, error) { return os.MkdirTemp("/tmp", "sandboard-postgres-") }

func startServer(dir, script string) (*server, error) {
	stdin, keepAlive, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer func() { _ = stdin.Close() }()
	log, err := os.Create(filepath.Join(dir, "log"))
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	script = "programs=$1 dir=$2; trap '' INT HUP PIPE" + script
	cmd := exec.CommandContext(context.Background(), "/bin/sh", "-c", script, "sh", postgresPrograms(), dir)
	cmd.Dir, cmd.Stdin, cmd.Stderr = dir, stdin, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if cmd.SysProcAttr.Credential, err = unprivileged(dir); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	s := &server{dir, keepAlive, exited}
	if err := s.await(); err != nil {
		said := make([]byte, 4096)
		n, _ := log.ReadAt(said, 0)
		return nil, fmt.Errorf("start PostgreSQL: %w\n%s", err, bytes.TrimSpace(said[:n]))
	}
	return s, nil
}

// unprivileged gives dir to another user if we are root, whom PostgreSQL refuses.
func unprivileged(dir string) (*syscall.Credential, error) {
	if os.Geteuid() != 0 {
		return nil, nil //nolint:nilnil // No credential means our own.
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return nil, err
	}
	uid, uidErr := strconv.ParseUint(nobody.Uid, 10, 32)
	gid, gidErr := strconv.ParseUint(nobody.Gid, 10, 32)
	if err := errors.Join(uidErr, gidErr); err != nil {
		return nil, err
	}
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, os.Chown(dir, int(uid), int(gid))
}

func (s *server) await() error {
	deadline := time.After(2 * time.Minute)
	for {
		err := s.exec("SELECT 1")
		if err == nil {
			return nil
		}
		select {
		case <-s.exited:
			return errors.New("it exited")
		case <-deadline:
			return err
		case <-time.After(50 * time.Millisecond):
		}
	}
}

func (s *server) url(database string) string {
	return "postgres:///" + database + "?" + url.Values{"host": {s.dir}, "port": {"5432"}, "user": {"sandboard"}}.Encode()
}

func (s *server) exec(statement string) error {
	ctx := context.Background()
	conn, err := pgx.Connect(ctx, s.url("postgres"))
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close(ctx) }()
	_, err = conn.Exec(ctx, statement)
	return err
}
