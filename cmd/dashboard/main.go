// Command dashboard is Sandboard: it gives each session of an AI product one
// sandbox, and gives people one place to see, repair and reclaim them.
package main

import (
	"context"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/alecthomas/kong"
)

// version is set by the linker in a release.
var version string

type commandLine struct {
	Settings settings         `embed:""`
	Version  kong.VersionFlag `env:"-" help:"Print the version and exit."`

	Serve      serveCommand  `cmd:"" default:"withargs" help:"Serve the dashboard and the API. This is the default."`
	Demo       demoCommand   `cmd:"" help:"Serve sample data from a temporary folder."`
	Check      checkCommand  `cmd:"" help:"Take a new sandbox through its whole life on each provider."`
	Backup     backupCommand `cmd:"" help:"Copy the database to a file, even while a server runs."`
	Move       moveCommand   `cmd:"" help:"Copy a SQLite database into an empty PostgreSQL one."`
	SignInLink linkCommand   `cmd:"" help:"Print a one-time link that signs an admin in."`
}

func main() {
	var line commandLine
	parser := newParser(&line)
	command, err := parser.Parse(os.Args[1:])
	parser.FatalIfErrorf(err)

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second signal does not wait for a clean shutdown.
	context.AfterFunc(ctx, stop)
	command.BindTo(ctx, (*context.Context)(nil))
	command.BindTo(os.Stdout, (*io.Writer)(nil))
	parser.FatalIfErrorf(command.Run(line.Settings))
}

func newParser(line *commandLine) *kong.Kong {
	return kong.Must(line,
		kong.Name("dashboard"),
		kong.Description("Sandboard keeps one sandbox per session, and shows, repairs and reclaims them.\n\n"+
			"$"+adminTokenVariable+", if set, is an admin's bearer token."),
		kong.DefaultEnvars("SANDBOARD"),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, FlagsLast: true}),
		kong.Vars{"version": "Sandboard " + buildVersion()},
	)
}

// buildVersion falls back on what the Go tool records in every binary.
func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		return info.Main.Version
	}
	return version
}
