package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/ident"
	"github.com/sandboard/sandboard/internal/lifecycle/selftest"
	"github.com/sandboard/sandboard/internal/sandbox"
)

type checkCommand struct {
	Providers []sandbox.ProviderName `arg:"" optional:"" name:"provider" help:"Providers to check. Default: all."`
}

// Run opens no database, so it works beside a server, and before the first one.
func (c checkCommand) Run(ctx context.Context, s settings, out io.Writer) error {
	cfg, err := s.config()
	if err != nil {
		return err
	}
	// Not the server's own folder: making that where it is missing would say that its sandboxes are gone.
	dir := filepath.Join(s.data(), ident.New[string]("check-"))
	defer os.RemoveAll(dir)
	named, err := opener{dir: dir, guests: s.guests()}.openAll(ctx, cfg)
	if err != nil {
		return err
	}
	for _, name := range c.Providers {
		if !slices.ContainsFunc(named, func(p sandbox.NamedProvider) bool { return p.Name == name }) {
			return fmt.Errorf("provider %q is not configured", name)
		}
	}
	var failed []string
	for _, p := range named {
		if len(c.Providers) > 0 && !slices.Contains(c.Providers, p.Name) {
			continue
		}
		fmt.Fprintf(out, "%s (%s)\n", p.Name, p.Provider.Capabilities().Type)
		if !report(out, selftest.Run(ctx, p)) {
			failed = append(failed, string(p.Name))
		}
	}
	if len(failed) > 0 {
		return fmt.Errorf("the check failed on %s", strings.Join(failed, ", "))
	}
	return nil
}

// report prints a check's steps, and returns whether none failed.
func report(out io.Writer, steps []fleet.CheckStep) bool {
	passed := true
	for _, step := range steps {
		took := step.Took.Round(100 * time.Microsecond)
		switch step.Result {
		case fleet.ResultSkipped:
			fmt.Fprintf(out, "  %-15s skipped  %s\n", step.Name, step.Cause)
		case fleet.ResultFailed:
			passed = false
			fmt.Fprintf(out, "  %-15s FAILED   %s\n    cause:  %s\n    remedy: %s\n", step.Name, took, step.Cause, step.Remedy)
		default:
			fmt.Fprintf(out, "  %-15s ok       %s\n", step.Name, took)
		}
	}
	fmt.Fprintln(out)
	return passed
}
