package main

import (
	"context"
	"fmt"
	"io"

	"github.com/sandboard/sandboard/internal/db"
)

type backupCommand struct {
	File string `arg:"" help:"File to create."`
}

func (c backupCommand) Run(ctx context.Context, s settings, out io.Writer) error {
	if err := db.Backup(ctx, s.database(), c.File); err != nil {
		return err
	}
	fmt.Fprintf(out, "Saved the database as %s. Checkpoints and sandboxes are not in it.\n", c.File)
	return nil
}

type moveCommand struct {
	To string `arg:"" name:"url" help:"postgres:// URL of an empty database."`
}

func (c moveCommand) Run(ctx context.Context, s settings, out io.Writer) error {
	if err := db.Move(ctx, s.database(), c.To); err != nil {
		return err
	}
	fmt.Fprintf(out, "Copied %s to PostgreSQL. From now on, start with --database set to that URL.\n", s.database())
	return nil
}
