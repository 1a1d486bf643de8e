package process

import (
	"io/fs"
	"time"
)

// Home is where programs written for E2B keep their files. It leads to the workspace.
const Home = "/home/user"

// Place is an absolute path anywhere in the sandbox.
type Place struct {
	Path string
	// User is whom the caller expects to act as. A sandbox has one, who also answers to "user".
	User string
}

// Entry describes what is at a [Place].
type Entry struct {
	Path    string
	Missing bool `json:",omitzero"`
	// Real is the path with no link in it, even of what is missing. A dangling link has none.
	Real []byte `json:",omitempty"`
	// Mode is its own, and TargetMode that of what it leads to.
	Mode, TargetMode fs.FileMode
	Size             int64
	Modified         time.Time
	Owner, Group     string
	Metadata         Metadata `json:",omitempty"`
}

// WatcherID names a watch on a folder.
type WatcherID string

// FileEvent is a change below a watched folder.
type FileEvent struct {
	// Name is relative to the folder.
	Name string
	Kind FileEventKind
	// Entry is what was there when the event was asked for, if the watch wants that.
	Entry *Entry `json:",omitempty"`
}

// Watching says what to watch of a folder.
type Watching struct {
	Recursive bool
	// WithEntries describes each event's file too.
	WithEntries bool
}

// FileEventKind is what happened to a file.
type FileEventKind string

// The kinds. A rename is told under the old name, and then as a create.
const (
	FileCreated FileEventKind = "create"
	FileWritten FileEventKind = "write"
	FileRemoved FileEventKind = "remove"
	FileRenamed FileEventKind = "rename"
	FileChmod   FileEventKind = "chmod"
)

// Limits on the calls about files.
const (
	MaxListed = 100_000
	// MaxWatchers is for a sandbox. The others are for each watcher.
	MaxWatchers       = 16
	MaxWatchedFolders = 10_000
	MaxUnreadEvents   = 50_000
	// WatcherIdle is how long a watcher lasts that nobody asks for events.
	WatcherIdle = 10 * time.Minute
)

// NewFile is a small file to write at a [Place].
type NewFile struct {
	At      Place
	Content []byte
}
