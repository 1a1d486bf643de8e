package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"

	"github.com/sandboard/sandboard/internal/config"
	"github.com/sandboard/sandboard/internal/demo"
)

type demoCommand struct{}

func (demoCommand) Run(ctx context.Context, s settings, out io.Writer) error {
	cfg, err := config.Parse(demo.Configuration)
	if err != nil {
		return err
	}
	// A variable left in the shell must not lead sample data into a real installation.
	if s.Data != "" || s.Database != "" || s.Config != "" || s.Deployment != "" {
		s.logger().Warn("the demo ignores --data, --database, --config and --deployment")
	}
	s.Database, s.Deployment, s.E2BListen = "", "demo", cmp.Or(s.E2BListen, "127.0.0.1:0")
	if s.Data, err = os.MkdirTemp("", "sandboard-demo-"); err != nil {
		return err
	}
	defer os.RemoveAll(s.Data)
	fmt.Fprintln(out, "Making sample data, which is deleted when the demo stops.")
	return serve(ctx, s, cfg, out, true)
}
