// Package secret holds the key that is not in the database. It encrypts sessions'
// environments, and goes into the access tokens of E2B sandboxes.
package secret

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
)

const (
	// Variable gives the key. Replicas need it, to share one.
	Variable = "SANDBOARD_SECRET_KEY"
	// SecondVariable gives a key that is accepted too, but with which nothing new is made.
	SecondVariable = "SANDBOARD_SECOND_SECRET_KEY"

	minLength = 32
	// prefix names the format: AES-256-GCM with a random nonce, bound to the tenant.
	prefix = "v1."
)

type key struct {
	text string
	aead cipher.AEAD
	salt []byte
}

func parseKey(text, source string) (key, error) {
	if text = strings.TrimSpace(text); len(text) < minLength {
		return key{}, fmt.Errorf("%s must be at least %d characters: make a key with openssl rand -hex 32", source, minLength)
	}
	sum := sha256.Sum256([]byte(text))
	salt := sha256.Sum256([]byte("salt " + text))
	block, err := aes.NewCipher(sum[:])
	if err != nil {
		return key{}, err
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	return key{text: text, aead: aead, salt: salt[:]}, err
}

// Keys is a [fleet.Sealer]. It has one key, and during a rotation a second.
type Keys struct {
	dir string
	// given means that the key came from its variable, and not from the data folder.
	given bool
	// givenSecond is zero unless its variable is set.
	givenSecond key

	mu sync.Mutex
	// ring is empty until the key is first needed. Its first key is the one that seals.
	ring []key
}

// New uses the given texts. With no first one it uses a file in dir, which is made when it is first needed.
func New(first, second, dir string) (_ *Keys, err error) {
	k := &Keys{dir: dir, given: first != ""}
	if second != "" {
		if k.givenSecond, err = parseKey(second, "$"+SecondVariable); err != nil {
			return nil, err
		}
	}
	if k.given {
		given, err := parseKey(first, "$"+Variable)
		if err != nil {
			return nil, err
		}
		k.use(given)
	}
	return k, nil
}

func (k *Keys) use(keys ...key) {
	keys = slices.DeleteFunc(append(keys, k.givenSecond), func(one key) bool { return one.text == "" })
	k.ring = slices.CompactFunc(keys, func(a, b key) bool { return a.text == b.text })
}

func (k *Keys) load(create bool) ([]key, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if len(k.ring) > 0 {
		return k.ring, nil
	}
	err := k.readFiles(create)
	return k.ring, err
}

// Salts implements [fleet.Sealer].
func (k *Keys) Salts() (salts [][]byte, _ error) {
	ring, err := k.load(true)
	if err != nil {
		return nil, fmt.Errorf("get the key for access tokens: %w", err)
	}
	for _, one := range ring {
		salts = append(salts, one.salt)
	}
	return salts, nil
}

// Seal implements [fleet.Sealer].
func (k *Keys) Seal(tenant fleet.Tenant, plain []byte) (fleet.Sealed, error) {
	ring, err := k.load(true)
	if err != nil {
		return "", fmt.Errorf("get the key for sessions' environments: %w", err)
	}
	return fleet.Sealed(prefix + base64.StdEncoding.EncodeToString(ring[0].aead.Seal(nil, nil, plain, []byte(tenant)))), nil
}

// Open implements [fleet.Sealer].
func (k *Keys) Open(tenant fleet.Tenant, sealed fleet.Sealed) ([]byte, error) {
	plain, _, err := k.open(tenant, sealed)
	return plain, err
}

// Reseal implements [fleet.Sealer].
func (k *Keys) Reseal(tenant fleet.Tenant, sealed fleet.Sealed) (fleet.Sealed, error) {
	if sealed == "" {
		return "", nil
	}
	plain, isCurrent, err := k.open(tenant, sealed)
	if isCurrent || err != nil {
		return sealed, err
	}
	return k.Seal(tenant, plain)
}

func (k *Keys) open(tenant fleet.Tenant, sealed fleet.Sealed) (plain []byte, isCurrent bool, _ error) {
	ring, keyErr := k.load(false)
	data, _ := base64.StdEncoding.DecodeString(strings.TrimPrefix(string(sealed), prefix)) // No key opens what is cut short.
	for i, one := range ring {
		if plain, err := one.aead.Open(nil, nil, data, []byte(tenant)); err == nil {
			return plain, i == 0, nil
		}
	}
	return nil, false, errs.Errorf(errs.CodeConflict, "the session's env was encrypted under a key that this server does not have").
		WithCause(keyErr).
		WithRemedy("Give the server that key, as " + FileName + " in --data, $" + Variable + " or $" + SecondVariable + ", or set the session's env again.")
}
