package archive

import (
	"context"
	"fmt"
	"io"

	"github.com/sandboard/sandboard/internal/ident"
)

// Probe does with a small object all that the engine will do, so that a policy which
// forbids some of it is found at the start.
func (a *Archiver) Probe(ctx context.Context) error {
	name := ident.New[string]("probe-")
	if err := a.storage.List(ctx, topFolder+"/"+name, true, func(Object) error { return nil }); err != nil {
		return fmt.Errorf("list: %w", err)
	}
	err := a.storage.Put(ctx, name, func(w io.Writer) error {
		_, err := io.WriteString(w, name)
		return err
	})
	if err != nil {
		return fmt.Errorf("write: %w", err)
	}
	blob, err := a.storage.Get(ctx, name, 0)
	if err != nil {
		return fmt.Errorf("read: %w", err)
	}
	_ = blob.Close()
	if err := a.storage.Remove(ctx, name); err != nil {
		return fmt.Errorf("delete: %w", err)
	}
	return nil
}
