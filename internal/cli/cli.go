// Package cli has the commands that call a server. They hold no rule of their own.
package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/sandboard/sandboard/internal/client"
	"github.com/sandboard/sandboard/internal/fleet"
)

const defaultURL = "http://127.0.0.1:8080"

// Commands are embedded in the program's own.
type Commands struct {
	Sessions  sessionsCommand  `cmd:"" help:"Find sessions by user, title, label or id."`
	Exec      execCommand      `cmd:"" help:"Run a command in a session, with its streams and its exit code."`
	Logs      logsCommand      `cmd:"" help:"Print a session's latest commands with their output, and follow those that run."`
	Cp        copyCommand      `cmd:"" help:"Copy a file or a folder into a session, or out of it."`
	Failures  failuresCommand  `cmd:"" help:"List groups of failures, or the steps of one."`
	Suspend   suspendCommand   `cmd:"" help:"Freeze a session, a user or a tenant, and refuse its work."`
	Lift      liftCommand      `cmd:"" help:"Lift a suspension, or list those in force."`
	RotateKey rotateKeyCommand `cmd:"" help:"Move all that is encrypted to a new secret key."`
}

// Server is part of every command. The token has no flag, because anyone on the machine can read a command line.
type Server struct {
	URL  string `env:"SANDBOARD_URL" placeholder:"URL" help:"The server's address. Default: http://127.0.0.1:8080."`
	JSON bool   `env:"-" help:"Print JSON, for scripts."`
}

func (s Server) connect() (*client.Client, error) {
	return client.New(cmp.Or(s.URL, defaultURL), os.Getenv(client.TokenVariable))
}

// Streams are the program's own.
type Streams struct {
	In  *os.File
	Out io.Writer
	Err io.Writer
}

// note tells a person something, apart from the result.
func (s Streams) note(format string, args ...any) {
	fmt.Fprintln(s.Err, Inert(fmt.Sprintf(format, args...)))
}

func (s Streams) warnOf(outcome fleet.Outcome) {
	if warning := outcome.Warning(); warning != "" {
		s.note("dashboard: %s", warning)
	}
}

// terminalWidth is zero for anything but a terminal.
func terminalWidth(w io.Writer) int {
	file, isFile := w.(*os.File)
	if !isFile {
		return 0
	}
	width, _, _ := term.GetSize(int(file.Fd()))
	return width
}

// Exit ends the program with a status. Its Err, which may be nil, is all that is left to say.
type Exit struct {
	Status int
	Err    error
}

func (e Exit) Error() string { return fmt.Sprintf("exit status %d: %v", e.Status, e.Err) }

// session is a session as it is typed: TENANT/SESSION.
type session fleet.SessionKey

var errNoTenant = errors.New("a session is written TENANT/SESSION, as \"dashboard sessions\" lists it")

// UnmarshalText implements [encoding.TextUnmarshaler].
func (s *session) UnmarshalText(typed []byte) error {
	tenant, id, found := strings.Cut(string(typed), "/")
	if !found {
		return errNoTenant
	}
	key, err := fleet.ParseSessionKey(tenant, id)
	*s = session(key)
	return err
}

func (s session) String() string { return fleet.SessionKey(s).String() }

func (s session) path() string {
	return "/tenants/" + url.PathEscape(string(s.Tenant)) + "/sessions/" + url.PathEscape(string(s.ID))
}

func (s session) commandPath(id string) string { return s.path() + "/commands/" + url.PathEscape(id) }
