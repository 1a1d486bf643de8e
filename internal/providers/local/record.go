package local

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/sandboard/sandboard/internal/disk"
	"github.com/sandboard/sandboard/internal/ident"
	"github.com/sandboard/sandboard/internal/sandbox"
)

const recordVersion = 1

// record is what the provider knows of a sandbox. It lies outside the workspace,
// where commands cannot reach it, and outside the database, which it outlives.
type record struct {
	Version int            `json:"version"`
	State   sandbox.State  `json:"state"`
	Labels  sandbox.Labels `json:"labels"`
	Shape   sandbox.Shape  `json:"shape,omitzero"`
}

func (r record) write(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return cmp.Or(json.NewEncoder(file).Encode(r), disk.SyncClose(file))
}

func (p *Provider) record(ctx context.Context, id sandbox.ID) (record, error) {
	if err := ctx.Err(); err != nil {
		return record{}, err
	}
	if !validID(id) {
		return record{}, sandbox.ErrGone
	}
	path := filepath.Join(p.folder(id), recordName)
	data, err := os.ReadFile(path)
	if err != nil {
		return record{}, p.absence(id, err)
	}
	return parseRecord(path, data)
}

func parseRecord(path string, data []byte) (record, error) {
	var rec record
	switch err := json.Unmarshal(data, &rec); {
	case err != nil:
		return record{}, fmt.Errorf("%s is damaged: %w", path, err)
	case rec.Version > recordVersion:
		return record{}, fmt.Errorf("%s was written by a newer version of Sandboard", path)
	case !rec.State.Usable():
		return record{}, fmt.Errorf("%s is damaged: %q is not a state", path, rec.State)
	}
	return rec, nil
}

func (p *Provider) setState(ctx context.Context, id sandbox.ID, state sandbox.State) error {
	rec, err := p.record(ctx, id)
	if err != nil || rec.State == state {
		return err
	}
	rec.State = state
	p.reserve.MakeRoom()
	staged := filepath.Join(p.staging(), ident.New[string]("record-"))
	defer os.Remove(staged)
	if err := rec.write(staged); err != nil {
		return whenFull(err)
	}
	if err := os.Rename(staged, filepath.Join(p.folder(id), recordName)); err != nil {
		return p.absence(id, err)
	}
	return disk.SyncDir(p.folder(id))
}
