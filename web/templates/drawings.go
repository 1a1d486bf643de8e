package templates

import (
	"context"
	"hash/maphash"
	"io"
	"strings"
	"sync/atomic"

	"github.com/a-h/templ"
)

// drawings keeps the latest renderings of a component, whose data must decide all that it writes.
// Each has the slot of its hash, so old ones go as new ones come.
type drawings[Data comparable] struct {
	draw  func(Data) templ.Component
	slots [4096]atomic.Pointer[drawing[Data]]
}

type drawing[Data comparable] struct {
	data Data
	html string
}

var drawingSeed = maphash.MakeSeed()

func (d *drawings[Data]) of(data Data) templ.Component {
	return templ.ComponentFunc(func(ctx context.Context, w io.Writer) error {
		slot := &d.slots[maphash.Comparable(drawingSeed, data)%uint64(len(d.slots))]
		kept := slot.Load()
		if kept == nil || kept.data != data {
			var html strings.Builder
			if err := d.draw(data).Render(ctx, &html); err != nil {
				return err
			}
			kept = &drawing[Data]{data, html.String()}
			slot.Store(kept)
		}
		_, err := io.WriteString(w, kept.html)
		return err
	})
}
