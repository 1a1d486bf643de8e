package lifecycle

import (
	"crypto/sha256"
	"encoding/hex"
)

// Labels are a sandbox's metadata at its provider, or a session's own tags.
type Labels map[string]string

// The labels on every sandbox that Sandboard creates. They are a stored
// format: a lost database is rebuilt from them.
const (
	LabelDeployment = "sandboard.deployment"
	LabelTenant     = "sandboard.tenant"
	LabelSession    = "sandboard.session"
	LabelDigest     = "sandboard.digest"
	LabelAttempt    = "sandboard.attempt"
	LabelUser       = "sandboard.user"
	LabelTitle      = "sandboard.title"
)

// Digest stands for a deployment, tenant and session in 32 hex digits, which
// every provider can filter on without escaping.
type Digest string

// Digest returns the value of [LabelDigest] for a session.
func (d Deployment) Digest(key SessionKey) Digest {
	sum := sha256.Sum256([]byte(string(d) + "/" + key.String()))
	return Digest(hex.EncodeToString(sum[:16]))
}

// Labels returns the labels that mark a sandbox as the session's.
func (d Deployment) Labels(session Session, attempt Attempt) Labels {
	labels := Labels{
		LabelDeployment: string(d),
		LabelTenant:     string(session.Key.Tenant),
		LabelSession:    string(session.Key.ID),
		LabelDigest:     string(d.Digest(session.Key)),
		LabelAttempt:    string(attempt),
	}
	if session.User != "" {
		labels[LabelUser] = session.User
	}
	if session.Title != "" {
		labels[LabelTitle] = session.Title
	}
	return labels
}

// Owner returns the session that labels name, if they are this deployment's
// and agree with their digest.
func (d Deployment) Owner(labels Labels) (SessionKey, bool) {
	if labels[LabelDeployment] != string(d) {
		return SessionKey{}, false
	}
	key, err := ParseSessionKey(labels[LabelTenant], labels[LabelSession])
	if err != nil || labels[LabelDigest] != string(d.Digest(key)) {
		return SessionKey{}, false
	}
	return key, true
}

// Watch tells how to read another program's labels, to show its sandboxes as
// read-only sessions.
type Watch struct {
	TenantLabel  string
	SessionLabel string
	UserLabel    string
	AllowReclaim bool
}
