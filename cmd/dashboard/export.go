package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/sandboard/sandboard/internal/archive"
	"github.com/sandboard/sandboard/internal/disk"
	"github.com/sandboard/sandboard/internal/fleet"
)

type exportCommand struct {
	Tenant     string             `required:"" env:"-" help:"The session's tenant."`
	Session    string             `required:"" env:"-" help:"The session's id."`
	Checkpoint fleet.CheckpointID `env:"-" placeholder:"ID" help:"The checkpoint to write. Default: the newest."`
	File       string             `arg:"" help:"Zip file to create."`
}

// Run opens no database.
func (c exportCommand) Run(ctx context.Context, s settings, out io.Writer) error {
	key, err := fleet.ParseSessionKey(c.Tenant, c.Session)
	if err != nil {
		return err
	}
	saved, ids, err := findSession(ctx, s, key)
	if err != nil {
		return err
	}
	checkpoint, err := c.choose(ctx, saved, ids)
	if err != nil {
		return err
	}
	name := inHome(c.File)
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if err := cmp.Or(archive.WriteZip(file, checkpoint, saved.Tree(ctx, checkpoint, nil)), disk.SyncClose(file)); err != nil {
		return errors.Join(err, os.Remove(name))
	}
	fmt.Fprintf(out, "Wrote checkpoint %s of %s to %s: %s, %s.\n", checkpoint.ID, checkpoint.Created.UTC().Format("2 Jan 2006 15:04:05 UTC"), c.File,
		english.Plural(int(checkpoint.Files), "file", ""), humanize.IBytes(uint64(checkpoint.Bytes))) //nolint:gosec // A size is not negative.
	return nil
}

func findSession(ctx context.Context, s settings, key fleet.SessionKey) (saved fleet.SessionArchiver, ids []fleet.CheckpointID, _ error) {
	store, deployments, err := readStore(ctx, s)
	if err != nil {
		return nil, nil, err
	}
	var holders []fleet.Deployment
	for _, deployment := range deployments {
		found, err := store.Session(deployment, key).List(ctx)
		if err != nil {
			return nil, nil, err
		} else if len(found) > 0 {
			saved, ids, holders = store.Session(deployment, key), found, append(holders, deployment)
		}
	}
	switch len(holders) {
	case 0:
		return nil, nil, fmt.Errorf("the store has no checkpoint of session %s; check the tenant and the id, which are case-sensitive", key)
	case 1:
		return saved, ids, nil
	}
	return nil, nil, fmt.Errorf("deployments %v each have a session %s; choose one with --deployment", holders, key)
}

func (c exportCommand) choose(ctx context.Context, saved fleet.SessionArchiver, ids []fleet.CheckpointID) (fleet.Checkpoint, error) {
	if c.Checkpoint != "" {
		ids = slices.DeleteFunc(ids, func(id fleet.CheckpointID) bool { return id != c.Checkpoint.Record() })
	}
	all, owners, err := saved.Read(ctx, ids)
	read := map[fleet.CheckpointID]fleet.Checkpoint{}
	for _, checkpoint := range all {
		read[checkpoint.ID] = checkpoint
	}
	switch {
	case err != nil:
		return fleet.Checkpoint{}, err
	case slices.ContainsFunc(ids, func(id fleet.CheckpointID) bool { return read[id].ID == "" }):
		// An older one must not pass for the newest.
		return fleet.Checkpoint{}, errors.New("a checkpoint's record is damaged, or was deleted just now; run dashboard verify, and name a whole one with --checkpoint")
	case read[c.Checkpoint].ID != "":
		return read[c.Checkpoint], nil
	case c.Checkpoint != "":
		return fleet.Checkpoint{}, fmt.Errorf("the store has no checkpoint %s of this session", c.Checkpoint)
	}
	slices.Reverse(all)
	newest, found := fleet.Session{RestoreFrom: fleet.CurrentAmong(all, owners)}.Latest(all)
	if !found {
		newest = all[0]
	}
	return newest, nil
}
