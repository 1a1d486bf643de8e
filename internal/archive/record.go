package archive

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"io"
	"path"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// maxRecord is well above a record with the longest labels and omissions.
const maxRecord = 64 << 20

// record is a stored format. It is written last, so a checkpoint that has one is whole.
type record struct {
	ID       fleet.CheckpointID    `json:"id"`
	Owner    fleet.Owner           `json:"owner,omitzero"`
	Provider sandbox.ProviderName  `json:"provider,omitzero"`
	Sandbox  sandbox.ID            `json:"sandbox,omitzero"`
	Class    fleet.Class           `json:"class"`
	Created  time.Time             `json:"created"`
	Actor    string                `json:"actor"`
	Cause    fleet.CheckpointCause `json:"cause"`
	Name     string                `json:"name,omitzero"`
	Why      string                `json:"why,omitzero"`
	Parent   fleet.CheckpointID    `json:"parent,omitzero"`
	Commands []fleet.CommandID     `json:"commands,omitempty"`
	Step     fleet.StepID          `json:"step,omitzero"`
	Doubt    fleet.Doubt           `json:"doubt,omitzero"`
	Contents fleet.Contents        `json:"contents"`
	// Earlier are the checkpoints that were saved together with this one, oldest first. They have its owner.
	Earlier []record `json:"earlier,omitempty"`
}

func recordOf(c fleet.Checkpoint, owner fleet.Owner) record {
	return record{
		ID:       c.ID,
		Owner:    owner,
		Provider: c.Sandbox.Provider,
		Sandbox:  c.Sandbox.ID,
		Class:    c.Class,
		Created:  c.Created,
		Actor:    c.Actor,
		Cause:    c.Cause,
		Name:     c.Name,
		Why:      c.Why,
		Parent:   c.Parent,
		Commands: c.Commands,
		Step:     c.Step,
		Doubt:    c.Doubt,
		Contents: c.Contents,
	}
}

func (r record) checkpoint() fleet.Checkpoint {
	return fleet.Checkpoint{
		ID: r.ID, Session: fleet.SessionKey{Tenant: r.Owner.Tenant, ID: r.Owner.ID}, Sandbox: sandbox.Ref{Provider: r.Provider, ID: r.Sandbox},
		Class: r.Class, Created: r.Created, Actor: r.Actor, Cause: r.Cause, Name: r.Name, Why: r.Why, Parent: r.Parent, Commands: r.Commands,
		Step: r.Step, Doubt: r.Doubt, Ready: true, Contents: r.Contents,
	}
}

// checkpoints returns all that the record holds, oldest first.
func (r record) checkpoints() (all []fleet.Checkpoint) {
	for _, earlier := range r.Earlier {
		earlier.Owner = r.Owner
		all = append(all, earlier.checkpoint())
	}
	return append(all, r.checkpoint())
}

// sealed is what is stored with a checksum.
type sealed interface {
	record | fleet.Owner | fleet.Decisions | storedSuspensions | storedTemplates
}

// seal writes a line of JSON, and then a line with the SHA-256 of that.
func seal[T sealed](value T) []byte {
	data, _ := json.Marshal(value) // Their times come from our own clock.
	return append(data, checksumLine(data)...)
}

func checksumLine(data []byte) string { return "\n" + hash(sha256.Sum256(data)).String() + "\n" }

func readSealed[T sealed](ctx context.Context, storage Storage, name string) (value T, err error) {
	stream, err := storage.Get(ctx, name, 0)
	if err != nil {
		return value, err
	}
	defer stream.Close()
	stored, err := io.ReadAll(io.LimitReader(stream, maxRecord))
	if err != nil {
		return value, unavailable(err)
	}
	data := stored[:max(len(stored)-len(checksumLine(nil)), 0)]
	if string(stored[len(data):]) != checksumLine(data) || json.Unmarshal(data, &value) != nil {
		return value, damaged("%s: %v", path.Base(name), errChecksum)
	}
	return value, nil
}

func (s session) readRecord(ctx context.Context, id fleet.CheckpointID) (record, error) {
	r, err := readSealed[record](ctx, s.storage, s.path(string(id)+recordSuffix))
	if err == nil && (r.ID != id || r.checkpoint().Session != s.key) {
		err = damaged("%s%s is another checkpoint's record", id, recordSuffix)
	}
	return r, err
}

func (s session) Claim(ctx context.Context, checkpoint fleet.Checkpoint, owner fleet.Owner) error {
	return s.put(ctx, string(checkpoint.ID)+recordSuffix, seal(recordOf(checkpoint, owner)))
}

func (s session) WriteOwner(ctx context.Context, owner fleet.Owner) error {
	return s.rewrite(ctx, s.path(ownerName), func(w io.Writer) error {
		_, err := usingReserve(w).Write(seal(owner))
		return err
	})
}

func (s session) Inspect(ctx context.Context, checkpoint fleet.Checkpoint) (fleet.Contents, error) {
	if checkpoint.Format < fleet.FormatPacked {
		return s.inspectZip(ctx, checkpoint.ID)
	}
	r, err := s.readRecord(ctx, checkpoint.ID.Record())
	if err != nil {
		return fleet.Contents{}, err
	}
	for _, held := range r.checkpoints() {
		if held.ID == checkpoint.ID {
			return held.Contents, nil
		}
	}
	return fleet.Contents{}, missing(string(checkpoint.ID))
}

func (s session) Read(ctx context.Context, ids []fleet.CheckpointID) (checkpoints []fleet.Checkpoint, owners []fleet.Owner, _ error) {
	records := make([]record, len(ids))
	var reads errgroup.Group
	reads.SetLimit(parallelReads)
	for i, id := range ids {
		reads.Go(func() error {
			r, err := s.readRecord(ctx, id)
			if err == nil {
				records[i] = r
			}
			return unlessDamage(err)
		})
	}
	latest, ownerErr := readSealed[fleet.Owner](ctx, s.storage, s.path(ownerName))
	if err := errors.Join(reads.Wait(), unlessDamage(ownerErr)); err != nil {
		return nil, nil, err
	}
	for _, r := range records {
		if r.ID != "" {
			checkpoints = append(checkpoints, r.checkpoints()...)
			owners = append(owners, r.Owner)
		}
	}
	if ownerErr == nil {
		owners = append(owners, latest)
	}
	slices.SortStableFunc(checkpoints, byAge)
	slices.SortStableFunc(owners, func(a, b fleet.Owner) int { return a.At.Compare(b.At) })
	return checkpoints, owners, nil
}

func byAge(a, b fleet.Checkpoint) int { return a.Created.Compare(b.Created) }
