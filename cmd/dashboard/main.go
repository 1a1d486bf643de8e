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
	"time"

	"github.com/alecthomas/kong"
)

// version is set by the linker in a release.
var version string

type commandLine struct {
	Settings settings         `embed:""`
	Version  kong.VersionFlag `env:"-" help:"Print the version and exit."`

	Serve      serveCommand  `cmd:"" default:"1" help:"Serve the dashboard and the API. This is the default."`
	Demo       demoCommand   `cmd:"" help:"Serve sample data from a temporary folder."`
	Check      checkCommand  `cmd:"" help:"Take a new sandbox through its whole life on each provider."`
	Backup     backupCommand `cmd:"" help:"Copy the database to a file, even while a server runs."`
	Export     exportCommand `cmd:"" help:"Write a session's checkpoint to a zip file, from the store alone."`
	Verify     verifyCommand `cmd:"" help:"Read every checkpoint in the store, and list those that are damaged."`
	Move       moveCommand   `cmd:"" help:"Copy a SQLite database into an empty PostgreSQL one."`
	SignInLink linkCommand   `cmd:"" help:"Print a one-time link that signs an admin in."`
}

func main() {
	var line commandLine
	parser := newParser(&line)
	forgetEmptyVariables(parser)
	command, err := parser.Parse(os.Args[1:])
	if err != nil {
		parser.Fatalf("%s\nRun \"dashboard --help\" for the commands and flags.", err)
	}
	command.BindTo(untilSignal(), (*context.Context)(nil))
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

// forgetEmptyVariables lets a variable that is set but empty, as compose files
// leave them, mean the default.
func forgetEmptyVariables(parser *kong.Kong) {
	for _, flag := range parser.Model.Flags {
		for _, name := range flag.Envs {
			if os.Getenv(name) == "" {
				_ = os.Unsetenv(name) // It fails only on Windows.
			}
		}
	}
}

// untilSignal returns a context that the first signal ends. A later one ends the process.
func untilSignal() context.Context {
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // As under nohup.
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), signals...)
	// Wrappers such as timeout deliver one signal twice, which is not impatience.
	context.AfterFunc(ctx, func() { time.AfterFunc(time.Second, stop) })
	return ctx
}

// buildVersion falls back on what the Go tool records in every binary.
func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		return info.Main.Version
	}
	return version
}
