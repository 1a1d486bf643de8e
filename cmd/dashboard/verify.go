package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/sandboard/sandboard/internal/archive"
	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/fleet"
)

type verifyCommand struct {
	Tenant  fleet.Tenant    `env:"-" help:"Only this tenant's sessions."`
	Session fleet.SessionID `env:"-" help:"Only the session with this id."`
}

// verification counts what verify has read.
type verification struct {
	out            io.Writer
	seen           map[fleet.CheckpointID]bool
	whole, damaged int
}

func (v *verification) report(key fleet.SessionKey, id fleet.CheckpointID, damage error) {
	if v.seen[id] = true; damage == nil {
		v.whole++
		return
	}
	v.damaged++
	fmt.Fprintf(v.out, "%s %s: %v\n", key, id, damage)
}

// Run changes nothing, so it works beside a server.
func (c verifyCommand) Run(ctx context.Context, s settings, out io.Writer) error {
	store, deployments, err := readStore(ctx, s)
	if err != nil {
		return err
	}
	began, v := time.Now(), &verification{out: out, seen: map[fleet.CheckpointID]bool{}}
	for _, deployment := range deployments {
		for stored, err := range store.Sessions(ctx, deployment, c.Tenant) {
			if err == nil && c.covers(stored.Key) {
				err = store.Verify(ctx, deployment, stored, func(id fleet.CheckpointID, damage error) { v.report(stored.Key, id, damage) })
			}
			if err != nil {
				return err
			}
		}
	}
	if database, err := db.Open(ctx, db.Options{Database: s.database(), Deployment: s.Deployment, Beside: true}); err != nil {
		fmt.Fprintf(out, "A checkpoint that is missing altogether would not be noticed, because the database was not read: %v\n", err)
	} else if err := errors.Join(c.findMissing(ctx, store, database, began, v), database.Close()); err != nil {
		return err
	}
	if v.damaged > 0 {
		return fmt.Errorf("%d of %s cannot be restored", v.damaged, english.Plural(v.whole+v.damaged, "checkpoint", ""))
	}
	fmt.Fprintf(out, "Read %s, and found no damage.\n", english.Plural(v.whole, "checkpoint", ""))
	return nil
}

func (c verifyCommand) covers(key fleet.SessionKey) bool {
	return cmp.Or(c.Tenant, key.Tenant) == key.Tenant && cmp.Or(c.Session, key.ID) == key.ID
}

// findMissing covers what the database has and the store did not list.
func (c verifyCommand) findMissing(ctx context.Context, store *archive.Archiver, database *db.DB, before time.Time, v *verification) error {
	for row, err := range database.CheckpointsBefore(ctx, before) {
		if err != nil {
			return err
		} else if v.seen[row.ID] || !c.covers(row.Session) {
			continue
		}
		// It may have been finished, or deleted, since the store was listed.
		damage := store.VerifyRow(ctx, database.Deployment(), row)
		if again, err := database.Checkpoint(ctx, row.ID); err == nil && again.Ready {
			v.report(row.Session, row.ID, damage)
		}
	}
	return nil
}
