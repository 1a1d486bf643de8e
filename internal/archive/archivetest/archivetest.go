// Package archivetest keeps one session's checkpoints for a test, in place of the engine.
package archivetest

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/archive"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/ident"
	"github.com/sandboard/sandboard/internal/workspace"
)

// The session, and its folder in the store.
const Deployment fleet.Deployment = "test"
const Folder = "checkpoints/test/acme/chat"

// Key names the session.
var Key = fleet.SessionKey{Tenant: "acme", ID: "chat"}

// Store is a session's part of a real store.
type Store struct {
	fleet.SessionArchiver
	Archiver *archive.Archiver
	// Rows stand for the database's, newest first.
	Rows []fleet.Checkpoint
}

// Open has no rows, whatever the storage holds.
func Open(t testing.TB, opts archive.Options) *Store {
	t.Helper()
	archiver, err := archive.New(opts)
	if err != nil {
		t.Fatal(err)
	}
	return &Store{SessionArchiver: archiver.Session(Deployment, Key), Archiver: archiver}
}

// Request describes the checkpoint that would follow the newest.
func (s *Store) Request(source workspace.Source) fleet.SaveRequest {
	req := fleet.SaveRequest{
		Source: source, Owner: fleet.Session{Key: Key}.Owner(time.Now()),
		Ready:      slices.DeleteFunc(slices.Clone(s.Rows), func(row fleet.Checkpoint) bool { return !row.Ready }),
		Checkpoint: fleet.Checkpoint{ID: ident.New[fleet.CheckpointID]("k-"), Session: Key, Created: time.Now(), Cause: fleet.CauseRequested},
	}
	if len(req.Ready) > 0 {
		req.Checkpoint.Parent = req.Ready[0].ID
	}
	return req
}

// Try saves a checkpoint, and records it if that works.
func (s *Store) Try(ctx context.Context, req fleet.SaveRequest) (saved fleet.Checkpoint, err error) {
	saved = req.Checkpoint
	if saved.Contents, err = s.Save(ctx, req); err == nil {
		saved.Ready = true
		s.Rows = slices.Insert(s.Rows, 0, saved)
	}
	return saved, err
}

// Take saves a tree.
func (s *Store) Take(t testing.TB, tree workspace.Tree) fleet.Checkpoint {
	t.Helper()
	saved, err := s.Try(t.Context(), s.Request(workspace.Source{Whole: tree}))
	if err != nil {
		t.Fatal(err)
	}
	return saved
}

// Whole streams all of a checkpoint.
func (s *Store) Whole(ctx context.Context, checkpoint fleet.Checkpoint) workspace.Tree {
	return s.Tree(ctx, checkpoint, nil)
}

// Drop deletes checkpoints, and returns the sizes of those that are left.
func (s *Store) Drop(t testing.TB, dropped ...fleet.Checkpoint) map[fleet.CheckpointID]int64 {
	t.Helper()
	for _, row := range dropped {
		row.Ready, row.Dropped = false, true
		s.Rows = append(slices.DeleteFunc(s.Rows, func(other fleet.Checkpoint) bool { return other.ID == row.ID }), row)
	}
	sizes, err := s.Collect(t.Context(), func() ([]fleet.Checkpoint, error) { return s.Rows, nil })
	if err != nil {
		t.Fatal(err)
	}
	s.Rows = slices.DeleteFunc(s.Rows, func(row fleet.Checkpoint) bool { return row.Dropped })
	return sizes
}
