package local

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"

	"github.com/sandboard/sandboard/internal/disk"
	"github.com/sandboard/sandboard/internal/ident"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// ownerName holds the labels of a spare that was taken. It is made by a link, so the first owner wins.
const ownerName = "owner.json"

// pointer is an empty file in the shard of a digest, which names a sandbox whose id does not come from that digest.
func (p *Provider) pointer(id sandbox.ID, labels sandbox.Labels) string {
	suffix := idSuffix(sandbox.Digest(labels[sandbox.LabelDigest]))
	return filepath.Join(p.dir, shardOf(suffix), string(id)+"."+suffix)
}

// Assign implements [sandbox.Assigner].
func (p *Provider) Assign(ctx context.Context, id sandbox.ID, labels sandbox.Labels) (sandbox.Remote, error) {
	rec, err := p.record(ctx, id)
	if err != nil {
		return sandbox.Remote{}, err
	}
	if rec.Labels[sandbox.LabelSpare] == "" {
		return sandbox.Remote{}, sandbox.ErrAssigned
	}
	p.reserve.MakeRoom()
	if err := p.writeOwner(id, labels); err != nil {
		return sandbox.Remote{}, err
	}
	remote, err := p.remote(id, rec)
	if err == nil && !maps.Equal(remote.Labels, labels) {
		if loser := p.pointer(id, labels); loser != p.pointer(id, remote.Labels) {
			_ = os.Remove(loser) // A search passes over one that is left.
		}
		return sandbox.Remote{}, sandbox.ErrAssigned
	}
	return remote, err
}

// writeOwner makes the pointer durable first, or a crash could hide the sandbox from its session's search.
func (p *Provider) writeOwner(id sandbox.ID, labels sandbox.Labels) error {
	pointer := p.pointer(id, labels)
	if err := p.makeShard(filepath.Dir(pointer)); err != nil {
		return whenFull(err)
	}
	if err := os.WriteFile(pointer, nil, 0o600); err != nil {
		return whenFull(err)
	}
	staged := filepath.Join(p.staging(), ident.New[string]("record-"))
	defer os.Remove(staged)
	if err := (record{Version: recordVersion, State: sandbox.StateRunning, Labels: labels}).write(staged); err != nil {
		return whenFull(err)
	}
	if err := disk.SyncDir(filepath.Dir(pointer)); err != nil {
		return err
	}
	if err := os.Link(staged, filepath.Join(p.folder(id), ownerName)); err != nil && !errors.Is(err, fs.ErrExist) {
		_ = os.Remove(pointer)
		return p.absence(id, err)
	}
	return disk.SyncDir(p.folder(id))
}

// remote has the owner's labels, for a spare that was taken.
func (p *Provider) remote(id sandbox.ID, rec record) (sandbox.Remote, error) {
	remote := sandbox.Remote{ID: id, State: rec.State, Labels: rec.Labels}
	if rec.Labels[sandbox.LabelSpare] == "" {
		return remote, nil
	}
	path := filepath.Join(p.folder(id), ownerName)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return remote, nil
	}
	if err != nil {
		return sandbox.Remote{}, p.absence(id, err)
	}
	owner, err := parseRecord(path, data)
	remote.Labels = owner.Labels
	return remote, err
}
