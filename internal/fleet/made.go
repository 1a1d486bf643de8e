package fleet

import (
	"encoding/json"

	"github.com/sandboard/sandboard/internal/sandbox"
)

// Made is what a sandbox is made of. It is a stored format, and zero for one from before this was recorded.
type Made struct {
	// Shape has its provider's settings filled in.
	sandbox.Shape
	// Asked is what its profile said.
	Asked sandbox.Shape `json:"asked,omitzero"`
}

// IsKnown reports whether it was recorded.
func (m Made) IsKnown() bool { return m.Shape != sandbox.Shape{} }

// IsOutdated reports whether a new sandbox would differ. An image that was not recorded may be any.
func (m Made) IsOutdated(now sandbox.Shape) bool {
	if !m.IsKnown() {
		return now.Image != ""
	}
	return m.Shape != now
}

// Label is the value of [sandbox.LabelShape].
func (m Made) Label() string {
	text, _ := json.Marshal(m) //nolint:errchkjson // The configuration admits only finite numbers.
	return string(text)
}

// MadeOf reads a sandbox's labels.
func MadeOf(labels sandbox.Labels) (made Made) {
	const longest = 2 << 10
	text := labels[sandbox.LabelShape]
	if len(text) > longest || json.Unmarshal([]byte(text), &made) != nil {
		return Made{}
	}
	return made
}

// MadeCount counts the sessions of one place whose sandboxes are made alike.
type MadeCount struct {
	Placement
	Made
	N int
}
