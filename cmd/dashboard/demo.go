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

func (demoCommand) Run(ctx context.Context, s settings, out io.Writer) (err error) {
	// A variable left in the shell must not lead sample data into a real installation.
	if s.Data != "" || s.Database != "" || s.Config != "" || s.Deployment != "" {
		s.logger().Warn("the demo ignores --data, --database, --config and --deployment")
	}
	s.Database, s.Deployment, s.E2BListen = "", "demo", cmp.Or(s.E2BListen, "127.0.0.1:0")
	if s.Data, err = os.MkdirTemp("", "sandboard-demo-"); err != nil {
		return err
	}
	defer os.RemoveAll(s.Data)
	stage, err := demo.NewStage(s.Data)
	if err != nil {
		return err
	}
	defer stage.Close()
	file, err := config.ReadFile(stage.ConfigPath)
	if err != nil {
		return err
	}
	fmt.Fprintln(out, "Making sample data, which is deleted when the demo stops.")
	return serve(ctx, s, file, out, stage)
}
