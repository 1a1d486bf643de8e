package db_test

import (
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/db/dbtest"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

func TestTrigramsMayBeInAnotherSchema(t *testing.T) {
	t.Parallel()
	database := dbtest.PostgresURL(t)
	conn := got(pgx.Connect(t.Context(), database))(t)
	got(conn.Exec(t.Context(), "CREATE SCHEMA extensions; CREATE EXTENSION pg_trgm SCHEMA extensions"))(t)
	must(t, conn.Close(t.Context()))
	d := dbtest.Open(t, db.Options{Database: database, Deployment: dbtest.Deployment})
	sampleInstallation().write(t, d)
	same(t, "a search", sessionIDs(find(t, d, "sample", "").Items), []string{"chat-1"})
}

// shortDir has a path short enough for a socket, and lets any user in.
func shortDir(t *testing.T) string {
	dir := got(os.MkdirTemp("", "pg"))(t)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	must(t, os.Chmod(dir, 0o777))
	return dir
}

// viaDir returns a database's URL with its socket in another folder, and the real folder.
func viaDir(t *testing.T, database, dir string) (moved, serverDir string) {
	address := got(url.Parse(database))(t)
	query := address.Query()
	serverDir = query.Get("host")
	query.Set("host", dir)
	address.RawQuery = query.Encode()
	return address.String(), serverDir
}

// relay passes connections on from one socket to another, until it is cut.
func relay(t *testing.T, from, to string) (cut func()) {
	listener := got(net.Listen("unix", from))(t)
	done := make(chan struct{})
	go func() {
		defer close(done)
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			defer client.Close()
			if server, err := net.Dial("unix", to); err == nil {
				defer server.Close()
				go func() { _, _ = io.Copy(server, client) }()
				go func() { _, _ = io.Copy(client, server) }()
			}
		}
	}()
	cut = func() { _ = listener.Close(); <-done }
	t.Cleanup(cut)
	return cut
}

func TestAnOutageOfPostgresIsUnavailableAndThenOver(t *testing.T) {
	t.Parallel()
	const socket = "/.s.PGSQL.5432"
	ctx, dir := t.Context(), shortDir(t)
	database, server := viaDir(t, dbtest.PostgresURL(t), dir)
	cut := relay(t, dir+socket, server+socket)
	d := dbtest.Open(t, db.Options{Database: database})
	must(t, d.Update(ctx, increment))
	cut()
	for range 3 {
		_, leaseErr := d.TryLease(ctx, "x")
		for _, err := range []error{d.Ping(ctx), d.Update(ctx, increment), leaseErr} {
			if errs.CodeOf(err) != errs.CodeProviderUnavailable || strings.Contains(err.Error(), dir) {
				t.Errorf("during the outage: %v", err)
			}
		}
	}
	relay(t, dir+socket, server+socket)
	testenv.Eventually(t, time.Minute, "writes to work again", func() bool { return d.Ping(ctx) == nil && d.Update(ctx, increment) == nil })
}

func TestPgBouncerWorksInSessionModeAndIsRefusedInTransactionMode(t *testing.T) {
	t.Parallel()
	program := testenv.Program(t, "pgbouncer", "install pgbouncer")
	for mode, refused := range map[string]bool{"session": false, "transaction": true} {
		dir := shortDir(t)
		database, server := viaDir(t, dbtest.PostgresURL(t), dir)
		settings := fmt.Sprintf("[databases]\n* = host=%s user=sandboard\n[pgbouncer]\nunix_socket_dir = %s\nlisten_port = 5432\nauth_type = any\npool_mode = %s\n", server, dir, mode)
		if os.Geteuid() == 0 {
			settings += "user = nobody\n"
		}
		must(t, os.WriteFile(filepath.Join(dir, "pgbouncer.ini"), []byte(settings), 0o644))
		pooler := exec.CommandContext(t.Context(), program, "-q", filepath.Join(dir, "pgbouncer.ini"))
		must(t, pooler.Start())
		t.Cleanup(func() { _ = pooler.Wait() })
		testenv.Eventually(t, time.Minute, "pgbouncer to listen", func() bool {
			conn, err := net.Dial("unix", filepath.Join(dir, ".s.PGSQL.5432"))
			return err == nil && conn.Close() == nil
		})
		d, err := db.Open(t.Context(), db.Options{Database: database})
		if refused != (err != nil) || refused && !strings.Contains(err.Error(), "pool_mode = session") {
			t.Fatalf("in %s mode: %v", mode, err)
		}
		if !refused {
			must(t, d.Update(t.Context(), increment))
			must(t, d.Close())
		}
	}
}
