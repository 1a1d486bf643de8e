package agent

import (
	"io/fs"
	"time"

	"github.com/sandboard/sandboard/internal/workspace"
)

const (
	// SmallFile is the size up to which a file's content travels with its description.
	SmallFile = 64 << 10
	// MaxStreams bounds the calls under way on one connection.
	MaxStreams = 2000
	// ClientPortHeader has the port from which a program has connected to the proxy.
	ClientPortHeader = "Sandboard-Client-Port"
)

// FileInfo describes one path of the workspace. JSON could not carry every name and
// time of a [workspace.Entry].
type FileInfo struct {
	Type           workspace.EntryType
	Size           int64
	Mode           fs.FileMode
	Seconds, Nanos int64
	Target         []byte `json:",omitempty"`
	// Inode is set for a file that was opened. Whole means that its content follows.
	Inode uint64 `json:",omitzero"`
	Whole bool   `json:",omitzero"`
}

func infoOf(entry workspace.Entry) FileInfo {
	return FileInfo{
		Type:    entry.Type,
		Size:    entry.Size,
		Mode:    entry.Mode,
		Seconds: entry.Modified.Unix(),
		Nanos:   int64(entry.Modified.Nanosecond()),
		Target:  []byte(entry.Target),
	}
}

// Entry believes only what could be so.
func (i FileInfo) Entry(path workspace.Path) workspace.Entry {
	entry := workspace.Entry{
		Path:     path,
		Type:     workspace.TypeOther,
		Size:     max(i.Size, 0),
		Mode:     i.Mode.Perm(),
		Modified: time.Unix(i.Seconds, i.Nanos).UTC(),
		Target:   string(i.Target[:min(len(i.Target), workspace.MaxPathLength)]),
	}
	if i.Type == workspace.TypeFile || i.Type == workspace.TypeDir || i.Type == workspace.TypeSymlink {
		entry.Type = i.Type
	}
	return entry
}
