package main

import (
	"cmp"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"

	"github.com/adrg/xdg"

	"github.com/sandboard/sandboard/internal/config"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/guest"
	"github.com/sandboard/sandboard/internal/secret"
)

// adminTokenVariable has no flag, because anyone on the machine can read a command line.
const adminTokenVariable = "SANDBOARD_ADMIN_TOKEN"

const defaultListen = "127.0.0.1:8080"

// settings are the flags, which every command shares.
type settings struct {
	Listen        string           `placeholder:"HOST:PORT" help:"Address to serve on. Port 0 takes a free one. Default: 127.0.0.1:8080."`
	PublicURL     string           `placeholder:"URL" help:"Address that browsers use, with any path prefix. Default: the listen address."`
	PreviewDomain string           `placeholder:"HOST[:PORT]" help:"Domain whose subdomains lead to this server, for links to sandboxes' ports. Default: localhost."`
	E2BListen     string           `name:"e2b-listen" env:"SANDBOARD_E2B_LISTEN" placeholder:"HOST:PORT" help:"Address on which to serve the E2B protocol. Default: off."`
	E2BDomain     string           `name:"e2b-domain" env:"SANDBOARD_E2B_DOMAIN" placeholder:"HOST[:PORT]" help:"Domain whose subdomains lead to that address, for getHost. Default: localhost."`
	Data          string           `placeholder:"DIR" help:"Folder for the database, local sandboxes and archives. Default: sandboard in the user's data directory."`
	Database      string           `placeholder:"FILE|URL" help:"SQLite file or postgres:// URL, to which the PG variables apply. Default: sandboard.db in --data."`
	Config        string           `placeholder:"FILE" help:"YAML configuration. Default: one local provider."`
	Deployment    fleet.Deployment `placeholder:"NAME" help:"Deployment name for a new database. Default: generated."`
	Link          bool             `default:"true" negatable:"" help:"Print a one-time admin sign-in link at start."`
	LogFormat     string           `default:"text" enum:"text,json" help:"Log format: text or json."`
	LogLevel      slog.Level       `default:"info" help:"Least level to log: debug, info, warn or error."`
}

// Defaults are applied here, not by the parser, so that a flag which is given
// but empty still means the default, and never "every address" or "this folder".

func (s settings) listen() string { return cmp.Or(s.Listen, defaultListen) }

func (s settings) data() string {
	return cmp.Or(inHome(s.Data), filepath.Join(xdg.DataHome, "sandboard"))
}

func (s settings) database() string {
	return cmp.Or(inHome(s.Database), filepath.Join(s.data(), "sandboard.db"))
}

func (s settings) guests() *guest.Binaries {
	return guest.NewBinaries(filepath.Join(s.data(), "guest"))
}

func (s settings) keys() (*secret.Keys, error) {
	return secret.New(os.Getenv(secret.Variable), os.Getenv(secret.SecondVariable), s.data())
}

func (s settings) config() (config.Config, error) { return config.Load(inHome(s.Config)) }

// inHome expands the ~ that a shell leaves alone in --data=~/x and in variables.
func inHome(path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		return filepath.Join(xdg.Home, rest)
	}
	return path
}

// publicURL returns where browsers find a server that listens on address.
func (s settings) publicURL(address string) string { return cmp.Or(s.PublicURL, localURL(address)) }

func localURL(address string) string {
	if host, port, err := net.SplitHostPort(address); err == nil && (host == "" || net.ParseIP(host).IsUnspecified()) {
		address = net.JoinHostPort("localhost", port)
	}
	return "http://" + address
}

func (s settings) logger() *slog.Logger {
	opts := &slog.HandlerOptions{Level: s.LogLevel}
	if s.LogFormat == "json" {
		return slog.New(slog.NewJSONHandler(os.Stderr, opts))
	}
	return slog.New(slog.NewTextHandler(os.Stderr, opts))
}
