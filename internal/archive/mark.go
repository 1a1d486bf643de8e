package archive

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"time"

	"github.com/sandboard/sandboard/internal/disk"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
)

// storedMark is a stored format.
type storedMark struct {
	fleet.Mark
	// Born is when the mark's own file was made. A copy of the data folder takes the
	// mark back with the database, but gives it a new file.
	Born time.Time `json:"born,omitzero"`
}

func markName(deployment fleet.Deployment) string { return "mark-" + string(deployment) + ".json" }

// ReadMark implements [fleet.MarkStore].
func (a *Archiver) ReadMark(ctx context.Context, deployment fleet.Deployment) (fleet.Mark, error) {
	blob, err := a.storage.Get(ctx, markName(deployment), 0)
	if errs.CodeOf(err) == errs.CodeArchiveDamaged {
		return fleet.Mark{}, nil
	} else if err != nil {
		return fleet.Mark{}, err
	}
	defer blob.Close()
	data, err := io.ReadAll(io.LimitReader(blob, 1<<10))
	if err != nil {
		return fleet.Mark{}, unavailable(err)
	}
	var stored storedMark
	// A mark that cannot be understood proves as little as a copied one.
	stored.Copied = json.Unmarshal(data, &stored) != nil
	if file, ok := blob.(*os.File); ok && !stored.Born.IsZero() && !stored.Born.Equal(disk.Born(file)) {
		stored.Copied = true
	}
	return stored.Mark, nil
}

// WriteMark implements [fleet.MarkStore].
func (a *Archiver) WriteMark(ctx context.Context, deployment fleet.Deployment, mark fleet.Mark) error {
	return a.rewrite(ctx, markName(deployment), func(w io.Writer) error {
		stored := storedMark{Mark: mark}
		if guarded, ok := w.(diskWriter); ok {
			stored.Born = disk.Born(guarded.file)
		}
		return json.NewEncoder(usingReserve(w)).Encode(stored)
	})
}
