package fleet

import (
	"crypto/sha256"
	"encoding/hex"

	"github.com/sandboard/sandboard/internal/ident"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// Digest returns the value of [sandbox.LabelDigest] for a session.
func (d Deployment) Digest(key SessionKey) sandbox.Digest {
	sum := sha256.Sum256([]byte(string(d) + "/" + key.String()))
	return sandbox.Digest(hex.EncodeToString(sum[:16]))
}

// Labels returns the labels that mark a sandbox as the session's.
func (d Deployment) Labels(session Session, attempt Attempt) sandbox.Labels {
	labels := sandbox.Labels{
		sandbox.LabelDeployment: string(d),
		sandbox.LabelTenant:     string(session.Key.Tenant),
		sandbox.LabelSession:    string(session.Key.ID),
		sandbox.LabelDigest:     string(d.Digest(session.Key)),
		sandbox.LabelAttempt:    string(attempt),
	}
	if session.User != "" {
		labels[sandbox.LabelUser] = session.User
	}
	if session.Title != "" {
		labels[sandbox.LabelTitle] = session.Title
	}
	return labels
}

// Owner returns the session that labels name, if they are this deployment's
// and agree with their digest.
func (d Deployment) Owner(labels sandbox.Labels) (SessionKey, bool) {
	if labels[sandbox.LabelDeployment] != string(d) {
		return SessionKey{}, false
	}
	key, err := ParseSessionKey(labels[sandbox.LabelTenant], labels[sandbox.LabelSession])
	if err != nil || labels[sandbox.LabelDigest] != string(d.Digest(key)) {
		return SessionKey{}, false
	}
	return key, true
}

// SpareLabels returns the labels of a sandbox that is made for no session.
func (d Deployment) SpareLabels(id SpareID) sandbox.Labels {
	return sandbox.Labels{
		sandbox.LabelDeployment: string(d),
		sandbox.LabelSpare:      string(id),
		sandbox.LabelDigest:     string(d.Digest(SessionKey{ID: SessionID(id)})),
	}
}

// Spare returns the spare that labels name, if they are this deployment's and agree with their digest.
func (d Deployment) Spare(labels sandbox.Labels) (SpareID, bool) {
	id := SpareID(labels[sandbox.LabelSpare])
	wellFormed := ident.Check("spare", string(id)) == nil
	return id, wellFormed && labels[sandbox.LabelDigest] == d.SpareLabels(id)[sandbox.LabelDigest]
}
