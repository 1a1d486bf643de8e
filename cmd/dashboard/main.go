// Command dashboard is Sandboard: it gives each session of an AI product one
// sandbox, and gives people one place to see, repair and reclaim them.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/alecthomas/kong"

	"github.com/sandboard/sandboard/internal/cli"
	"github.com/sandboard/sandboard/internal/client"
)

// version is set by the linker in a release.
var version string

type commandLine struct {
	Settings settings         `embed:"" group:"settings"`
	Version  kong.VersionFlag `env:"-" help:"Print the version and exit."`

	Serve      serveCommand  `cmd:"" group:"server" default:"1" help:"Serve the dashboard and the API. This is the default."`
	Demo       demoCommand   `cmd:"" group:"server" help:"Serve sample data from a temporary folder."`
	Check      checkCommand  `cmd:"" group:"server" help:"Try the whole installation, and say what to fix."`
	Backup     backupCommand `cmd:"" group:"server" help:"Copy the database to a file, even while a server runs."`
	Export     exportCommand `cmd:"" group:"server" help:"Write a session's checkpoint to a zip file, from the store alone."`
	Verify     verifyCommand `cmd:"" group:"server" help:"Read every checkpoint in the store, and list those that are damaged."`
	Move       moveCommand   `cmd:"" group:"server" help:"Copy a SQLite database into an empty PostgreSQL one."`
	SignInLink linkCommand   `cmd:"" group:"server" help:"Print a one-time link that signs an admin in."`

	Clients    cli.Commands   `embed:"" group:"client"`
	Completion cli.Completion `cmd:"" group:"client" help:"Print what sets up completion in a shell."`
}

var groups = []kong.Group{
	{Key: "server", Title: "Commands that run a server, or use its data:"},
	{Key: "client", Title: "Commands that call a server, at $" + client.URLVariable + " with $" + client.TokenVariable + ":"},
	{Key: "settings", Title: "Flags of the commands that run a server:"},
}

func main() {
	var line commandLine
	parser := newParser(&line)
	cli.Complete(parser)
	forgetEmptyVariables(parser)
	command, err := parser.Parse(os.Args[1:])
	if err != nil {
		parser.Fatalf("%s\nRun \"dashboard --help\" for the commands and flags.", err)
	}
	if err := refuseServerFlags(command); err != nil {
		parser.Fatalf("%s", err)
	}
	command.BindTo(untilSignal(), (*context.Context)(nil))
	command.BindTo(os.Stdout, (*io.Writer)(nil))
	exit := cli.Exit{Err: command.Run(line.Settings, cli.Streams{In: os.Stdin, Out: os.Stdout, Err: os.Stderr})}
	if exit.Err != nil && !errors.As(exit.Err, &exit) {
		exit.Status = 1
	}
	if exit.Err != nil {
		parser.Errorf("%s", cli.Inert(exit.Err.Error())) // An error may quote a sandbox.
	}
	os.Exit(exit.Status)
}

func newParser(line *commandLine) *kong.Kong {
	return kong.Must(line,
		kong.Name("dashboard"),
		kong.Description("Sandboard keeps one sandbox per session, and shows, repairs and reclaims them.\n\n"+
			"$"+adminTokenVariable+", if set, is an admin's bearer token."),
		kong.DefaultEnvars("SANDBOARD"),
		kong.ExplicitGroups(groups),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, FlagsLast: true}),
		kong.Help(printHelp),
		kong.Vars{"version": "Sandboard " + buildVersion()},
	)
}

func isClient(command *kong.Node) bool {
	return command != nil && command.Group != nil && command.Group.Key == "client"
}

func isServerFlag(flag *kong.Flag) bool {
	return flag != nil && flag.Group != nil && flag.Group.Key == "settings"
}

// printHelp hides the server's flags from the other commands. They are everyone's so that they may come before a command's name.
func printHelp(options kong.HelpOptions, parsed *kong.Context) error {
	for _, flag := range parsed.Model.Flags {
		flag.Hidden = isServerFlag(flag) && isClient(parsed.Selected())
	}
	return kong.DefaultHelpPrinter(options, parsed)
}

// refuseServerFlags keeps --listen or --data from seeming to choose the server that is called.
func refuseServerFlags(parsed *kong.Context) error {
	for _, part := range parsed.Path {
		if isServerFlag(part.Flag) && isClient(parsed.Selected()) {
			return fmt.Errorf("--%s is for running a server. To say which one to call, use --url or $%s", part.Flag.Name, client.URLVariable)
		}
	}
	return nil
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
