package archive

import (
	"bufio"
	"context"
	"io"
	"strconv"
	"strings"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/workspace"
)

// inspectZip describes a zip that an earlier release finished, and never recorded. A zip has its name only once it is whole.
func (a *Archiver) inspectZip(ctx context.Context, id fleet.CheckpointID) (contents fleet.Contents, err error) {
	from, digest := a.hashingCursor(ctx, id)
	stream, err := from.open(0)
	if err != nil {
		return contents, err
	}
	defer stream.Close()
	if contents.Size, err = io.Copy(io.Discard, stream); err != nil {
		return contents, unavailable(err)
	}
	contents.SHA256 = digest()
	x, err := a.readZipIndex(ctx, fleet.Checkpoint{ID: id, Contents: contents})
	if err != nil {
		return contents, err
	}
	for _, m := range x.members {
		if entry := m.entry(); entry.Type == workspace.TypeFile {
			contents.Files, contents.Bytes = contents.Files+1, contents.Bytes+entry.Size
		}
	}
	if x.leftOut == nil {
		return contents, nil
	}
	list := a.cursor(ctx, zipName(id))
	defer list.close()
	x.source.ReaderAt = list
	return contents, readOmissions(x, &contents)
}

func readOmissions(x *zipIndex, into *fleet.Contents) error {
	list, err := x.leftOut.Open()
	if err != nil {
		return unavailable(err)
	}
	defer list.Close()
	lines := bufio.NewScanner(list)
	for lines.Scan() {
		into.LeftOutCount++
		if quoted, err := strconv.QuotedPrefix(lines.Text()); err == nil && len(into.LeftOut) < fleet.MaxOmissions {
			path, _ := strconv.Unquote(quoted)
			into.LeftOut = append(into.LeftOut, fleet.Omission{Path: workspace.Path(path), Why: strings.TrimPrefix(lines.Text(), quoted+": ")})
		}
	}
	if err := lines.Err(); err != nil {
		return unavailable(err)
	}
	return nil
}
