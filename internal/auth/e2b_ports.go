package auth

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"slices"

	"github.com/sandboard/sandboard/internal/fleet"
)

// KeyedE2BID returns the id that E2B's clients are given: the stored one, and then a key to
// the sandbox's ports. Their getHost puts the id, and no credential, into a host name,
// so the id itself must admit the visitor. The key is never stored, so no page can show it.
func (s *Service) KeyedE2BID(id fleet.E2BID) (fleet.E2BID, error) {
	salts, err := s.salts()
	if err != nil {
		return "", err
	}
	return withPortKey(id, salts[0]), nil
}

func withPortKey(id fleet.E2BID, salt []byte) fleet.E2BID {
	mac := hmac.New(sha256.New, salt)
	mac.Write([]byte("ports\x00" + id))
	return id + fleet.E2BID(hex.EncodeToString(mac.Sum(nil))[:fleet.E2BPortKeyLength])
}

// HasPortKey reports whether an id is one that [Service.KeyedE2BID] returned.
func (s *Service) HasPortKey(id fleet.E2BID) bool {
	if id.Stored() == id {
		return false
	}
	salts, _ := s.salts() // With no key, no port opens.
	return slices.ContainsFunc(salts, func(salt []byte) bool { return hmac.Equal([]byte(id), []byte(withPortKey(id.Stored(), salt))) })
}
