package local

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/sandboard/sandboard/internal/disk"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/ident"
	"github.com/sandboard/sandboard/internal/sandbox"
)

const (
	recordName    = "record.json"
	workspaceName = "workspace"
)

// An id is "sb-", ten random hex digits and six that come from the digest label.
// Its last two name its shard, so finding a session's sandboxes takes one small
// folder listing. All of it is lower case, which suits a case-blind disk.
const (
	idPrefix     = "sb-"
	randomDigits = 10
	digestDigits = 6
	shardDigits  = 2
)

func newID(digest sandbox.Digest) sandbox.ID {
	return sandbox.ID(idPrefix + ident.New[string]("")[:randomDigits] + idSuffix(digest))
}

// idSuffix hashes the digest again, because a label may hold anything.
func idSuffix(digest sandbox.Digest) string {
	sum := sha256.Sum256([]byte(digest))
	return hex.EncodeToString(sum[:digestDigits/2])
}

// validID guards every use of an id as a file name.
func validID(id sandbox.ID) bool {
	digits, ok := strings.CutPrefix(string(id), idPrefix)
	return ok && isHex(digits, randomDigits+digestDigits)
}

func isHex(s string, digits int) bool {
	return len(s) == digits && strings.Trim(s, "0123456789abcdef") == ""
}

func shardOf(id string) string { return id[len(id)-shardDigits:] }

func (p *Provider) staging() string { return filepath.Join(p.dir, "staging") }

func (p *Provider) trash() string { return filepath.Join(p.dir, "trash") }

func (p *Provider) folder(id sandbox.ID) string {
	return filepath.Join(p.dir, shardOf(string(id)), string(id))
}

// makeShard syncs only for a shard's first use.
func (p *Provider) makeShard(shard string) error {
	err := os.Mkdir(shard, 0o700)
	existed := errors.Is(err, fs.ErrExist)
	if err != nil && !existed {
		return err
	}
	if _, durable := p.shards.Load(shard); durable && existed {
		return nil
	}
	if err := disk.SyncDir(p.dir); err != nil {
		return err
	}
	p.shards.Store(shard, true)
	return nil
}

// present fails when the provider's whole folder is away, as on a disk that is
// not mounted. That says nothing about any one sandbox.
func (p *Provider) present() error {
	if _, err := os.Stat(p.trash()); err != nil {
		// Not wrapped: it would match fs.ErrNotExist, and pass for a missing file.
		return errs.Errorf(errs.CodeProviderUnavailable, "the folder of local sandboxes is not available: %s", err.Error()).
			WithRemedy("Mount it again. If it is lost for good, make that missing folder and restart.")
	}
	return nil
}

// absence explains a failure to reach part of a sandbox. Only a folder that is
// certainly missing is gone.
func (p *Provider) absence(id sandbox.ID, cause error) error {
	if _, err := os.Lstat(p.folder(id)); !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("sandbox %s cannot be reached: %s", id, cause.Error())
	}
	if err := p.present(); err != nil {
		return err
	}
	return sandbox.ErrGone
}

// eachID visits the ids that may have the digest, or all ids if it is empty.
func (p *Provider) eachID(digest sandbox.Digest, visit func(sandbox.ID) error) error {
	if err := p.present(); err != nil {
		return err
	}
	if digest != "" {
		suffix := idSuffix(digest)
		return p.eachInShard(shardOf(suffix), suffix, visit)
	}
	shards, err := os.ReadDir(p.dir)
	if err != nil {
		return err
	}
	for _, shard := range shards {
		if !isHex(shard.Name(), shardDigits) {
			continue
		}
		if err := p.eachInShard(shard.Name(), shard.Name(), visit); err != nil {
			return err
		}
	}
	return nil
}

func (p *Provider) eachInShard(shard, suffix string, visit func(sandbox.ID) error) error {
	entries, err := os.ReadDir(filepath.Join(p.dir, shard))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, entry := range entries {
		name, pointed, isPointer := strings.Cut(entry.Name(), ".")
		matches := !isPointer && strings.HasSuffix(name, suffix) || pointed == suffix
		if id := sandbox.ID(name); validID(id) && matches {
			if err := visit(id); err != nil {
				return err
			}
		}
	}
	return nil
}
