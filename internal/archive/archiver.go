// Package archive keeps checkpoints, in a folder or in S3-compatible storage, and
// reads them back whole or file by file. docs/formats.md describes the format.
//
// A checkpoint is a record and a manifest. The manifest names each file's content
// by its hash. Contents and manifests are blobs, which lie in packs. The files named
// zip_* read the archives of earlier releases.
package archive

import (
	"cmp"
	"errors"
	"net/http"

	"github.com/sandboard/sandboard/internal/disk"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/workspace"
)

// Limits on one workspace. The last two bound the memory that its manifest takes.
const (
	DefaultMaxSize = 16 << 30
	MaxEntries     = 500_000
	MaxNameBytes   = 64 << 20
)

// Options configure an [Archiver].
type Options struct {
	// Dir holds the checkpoints, unless S3 or Storage is set. It is made if it is missing.
	Dir string
	// Reserve, if set, is that of the disk that holds Dir.
	Reserve *disk.Reserve
	S3      *S3
	// Transport, if set, carries the requests to S3.
	Transport http.RoundTripper
	Storage   Storage
	// MaxSize bounds a workspace's files, unpacked. Zero means [DefaultMaxSize].
	MaxSize int64
	// Exclude names folders to leave out. A pattern without a slash matches a
	// folder's name at any depth; one with a slash, its path in the workspace.
	Exclude []string
}

// Archiver is the [fleet.Archiver].
type Archiver struct {
	storage Storage
	limits  limits
	exclude workspace.Exclusions
	codec   codec
	// indexes are by session, and zips by checkpoint.
	indexes cache[*index]
	zips    cache[*zipIndex]

	rewrites turns
}

type limits struct{ size, entries, nameBytes int64 }

// New checks the options. It does not use the network.
func New(opts Options) (*Archiver, error) {
	if opts.MaxSize < 0 {
		return nil, errors.New("archives.max_size may not be negative")
	}
	a := &Archiver{limits: limits{cmp.Or(opts.MaxSize, DefaultMaxSize), MaxEntries, MaxNameBytes}, storage: opts.Storage, codec: newCodec()}
	var err error
	switch a.exclude, err = workspace.ParseExclusions(opts.Exclude); {
	case err != nil || a.storage != nil:
	case opts.S3 != nil:
		a.storage, err = newBucket(*opts.S3, opts.Transport)
	default:
		a.storage, err = newFolder(opts.Dir, opts.Reserve)
	}
	if err != nil {
		return nil, err
	}
	return a, nil
}

// Exclusions implements [fleet.SessionArchiver].
func (a *Archiver) Exclusions() []string { return a.exclude.Patterns() }

// IsRemote implements [fleet.SessionArchiver].
func (a *Archiver) IsRemote() bool {
	_, remote := a.storage.(rangeGetter)
	return remote
}

// Session implements [fleet.Archiver].
func (a *Archiver) Session(deployment fleet.Deployment, key fleet.SessionKey) fleet.SessionArchiver {
	return a.session(deployment, key)
}
