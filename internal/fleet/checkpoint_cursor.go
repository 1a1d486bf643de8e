package fleet

import (
	"strconv"
	"strings"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/ident"
)

// CheckpointCursor is a place among a session's checkpoints, newest first. The zero cursor is the beginning.
// It has the time too, since the checkpoint may be thinned before the cursor is used.
type CheckpointCursor struct {
	Created time.Time
	ID      CheckpointID
}

// Cursor returns the place from which the checkpoint comes first.
func (c Checkpoint) Cursor() CheckpointCursor { return CheckpointCursor{Created: c.Created, ID: c.ID} }

// String is empty for the zero cursor.
func (c CheckpointCursor) String() string {
	if c.ID == "" {
		return ""
	}
	return strconv.FormatInt(c.Created.UnixNano(), 10) + "." + string(c.ID)
}

// ParseCheckpointCursor reads what [CheckpointCursor.String] gave.
func ParseCheckpointCursor(text string) (CheckpointCursor, error) {
	if text == "" {
		return CheckpointCursor{}, nil
	}
	digits, id, _ := strings.Cut(text, ".")
	nanos, err := strconv.ParseInt(digits, 10, 64)
	if err != nil || ident.Check("cursor", id) != nil {
		return CheckpointCursor{}, errs.Invalid("cursor is not one that this list gave").
			WithRemedy("Pass next_cursor unchanged, or start again without it.")
	}
	return CheckpointCursor{Created: time.Unix(0, nanos), ID: CheckpointID(id)}, nil
}
