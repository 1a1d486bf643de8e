package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sandboard/sandboard/internal/config"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/ident"
	"github.com/sandboard/sandboard/internal/lifecycle/selftest"
	"github.com/sandboard/sandboard/internal/sandbox"
)

type checkCommand struct {
	Providers []sandbox.ProviderName `arg:"" optional:"" name:"provider" help:"Check only these providers."`
}

// Help adds to what --help says.
func (checkCommand) Help() string {
	return "Give it the server's flags and variables. It tries the database, the checkpoint store, the key, the guest and the public addresses, " +
		"and takes a new sandbox through its whole life on each provider. It exits with 1 if a step failed."
}

// Run changes no database, so it works beside a server, and before the first one.
func (c checkCommand) Run(ctx context.Context, s settings, out io.Writer) error {
	cfg, err := s.config()
	if err != nil {
		return err
	}
	for _, name := range c.Providers {
		if _, found := cfg.Provider(name); !found {
			return fmt.Errorf("provider %q is not configured", name)
		}
	}
	r := &checkReport{out: out}
	if len(c.Providers) == 0 {
		r.section("the server", "server", serverSteps(ctx, s, cfg))
		r.section("the public addresses", "public addresses", addressSteps(ctx, s))
	}
	if err := c.checkProviders(ctx, s, cfg, r); err != nil {
		return err
	}
	if len(r.failed) > 0 {
		return fmt.Errorf("the check failed on %s", strings.Join(r.failed, ", "))
	}
	return nil
}

func (c checkCommand) checkProviders(ctx context.Context, s settings, cfg config.Config, r *checkReport) error {
	// Not the server's own folder: making that where it is missing would say that its sandboxes are gone.
	dir := filepath.Join(s.data(), ident.New[string]("check-"))
	defer os.RemoveAll(dir)
	named, err := opener{dir: dir, guests: s.guests()}.openAll(ctx, cfg)
	for _, p := range named {
		if len(c.Providers) == 0 || slices.Contains(c.Providers, p.Name) {
			r.section(string(p.Name), fmt.Sprintf("%s (%s)", p.Name, p.Provider.Capabilities().Type), selftest.Run(ctx, p))
		}
	}
	return err
}

// tried runs one step. What it finds is shown beside a success.
func tried(name, remedy string, try func() (found string, _ error)) fleet.CheckStep {
	began := time.Now()
	found, err := try()
	step := fleet.CheckStep{Name: name, Result: fleet.ResultDone, Took: time.Since(began), Cause: found}
	if err != nil {
		step.Result, step.Cause, step.Remedy = fleet.ResultFailed, err.Error(), cmp.Or(errs.RemedyOf(err), remedy)
	}
	return step
}

func skipped(name, why string) fleet.CheckStep {
	return fleet.CheckStep{Name: name, Result: fleet.ResultSkipped, Cause: why}
}

type checkReport struct {
	out    io.Writer
	failed []string
}

func (r *checkReport) section(subject, heading string, steps []fleet.CheckStep) {
	fmt.Fprintln(r.out, heading)
	for _, step := range steps {
		took := step.Took.Round(100 * time.Microsecond)
		switch step.Result {
		case fleet.ResultSkipped:
			fmt.Fprintf(r.out, "  %-15s skipped  %s\n", step.Name, step.Cause)
		case fleet.ResultFailed:
			fmt.Fprintf(r.out, "  %-15s FAILED   %s\n    cause:  %s\n    remedy: %s\n", step.Name, took, step.Cause, step.Remedy)
			r.failed = slices.Compact(append(r.failed, subject))
		default:
			fmt.Fprintln(r.out, strings.TrimRight(fmt.Sprintf("  %-15s ok       %-8s %s", step.Name, took, step.Cause), " "))
		}
	}
	fmt.Fprintln(r.out)
}
