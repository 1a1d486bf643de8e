// Package secret holds the key that is not in the database. It encrypts sessions'
// environments, and goes into the access tokens of E2B sandboxes.
package secret

import (
	"cmp"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/sandboard/sandboard/internal/disk"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
)

const (
	// Variable gives the key. Replicas need it, to share one.
	Variable = "SANDBOARD_SECRET_KEY"
	// FileName is the key in the data folder. Its text is fit for the variable.
	FileName  = "secret.key"
	minLength = 32
	// prefix names the format: AES-256-GCM with a random nonce, bound to the tenant.
	prefix = "v1."
)

// Key is a [fleet.Sealer].
type Key struct {
	file string

	mu   sync.Mutex
	aead cipher.AEAD
	salt []byte
}

// New uses the given text, or else a file in dir, which is made when it is first needed.
func New(given, dir string) (*Key, error) {
	k := &Key{file: filepath.Join(dir, FileName)}
	if given == "" {
		return k, nil
	}
	return k, k.use(given, "$"+Variable)
}

func (k *Key) use(text, source string) error {
	if text = strings.TrimSpace(text); len(text) < minLength {
		return fmt.Errorf("%s must be at least %d characters: make a key with openssl rand -hex 32", source, minLength)
	}
	sum := sha256.Sum256([]byte(text))
	salt := sha256.Sum256([]byte("salt " + text))
	k.salt = salt[:]
	block, err := aes.NewCipher(sum[:])
	if err == nil {
		k.aead, err = cipher.NewGCMWithRandomNonce(block)
	}
	return err
}

func (k *Key) load(create bool) (cipher.AEAD, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.aead != nil {
		return k.aead, nil
	}
	text, err := os.ReadFile(k.file)
	if errors.Is(err, fs.ErrNotExist) && create {
		if err = k.create(); err == nil {
			text, err = os.ReadFile(k.file)
		}
	}
	if err == nil {
		err = k.use(string(text), k.file)
	}
	return k.aead, err
}

// create lands the file whole, and never over one that another server has just made.
func (k *Key) create() error {
	staged, err := os.CreateTemp(filepath.Dir(k.file), FileName+"-")
	if err != nil {
		return err
	}
	defer os.Remove(staged.Name())
	_, err = fmt.Fprintln(staged, rand.Text()+rand.Text())
	if err = cmp.Or(err, disk.SyncClose(staged)); err == nil {
		err = os.Link(staged.Name(), k.file)
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return disk.SyncDir(filepath.Dir(k.file))
}

// Salt returns a secret of its own for making tokens.
func (k *Key) Salt() ([]byte, error) {
	if _, err := k.load(true); err != nil {
		return nil, fmt.Errorf("get the key for access tokens: %w", err)
	}
	return k.salt, nil
}

// Seal implements [fleet.Sealer].
func (k *Key) Seal(tenant fleet.Tenant, plain []byte) (fleet.Sealed, error) {
	aead, err := k.load(true)
	if err != nil {
		return "", fmt.Errorf("get the key for sessions' environments: %w", err)
	}
	return fleet.Sealed(prefix + base64.StdEncoding.EncodeToString(aead.Seal(nil, nil, plain, []byte(tenant)))), nil
}

// Open implements [fleet.Sealer].
func (k *Key) Open(tenant fleet.Tenant, sealed fleet.Sealed) (plain []byte, err error) {
	aead, keyErr := k.load(false)
	data, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(string(sealed), prefix))
	if err = cmp.Or(keyErr, err); err == nil {
		plain, err = aead.Open(nil, nil, data, []byte(tenant))
	}
	if err != nil {
		return nil, errs.Errorf(errs.CodeConflict, "the session's env was encrypted under a key that this server does not have").WithCause(err).
			WithRemedy("Give the server that key, as " + FileName + " in --data or as $" + Variable + ", or set the session's env again.")
	}
	return plain, nil
}
