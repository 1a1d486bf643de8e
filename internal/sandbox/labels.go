package sandbox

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
	// LabelFill marks a sandbox that was made to be filled with saved files. It is
	// not adopted unless the database or the store says that this was finished.
	LabelFill = "sandboard.fill"
	// LabelShape says what it was made of.
	LabelShape = "sandboard.shape"
	// LabelSpare marks a sandbox that was made for no session: for a warm pool, or for a build.
	// It holds the id of that one's record. [Assigner.Assign] takes it away.
	LabelSpare = "sandboard.spare"
)

// Digest stands for a deployment, tenant and session in 32 hex digits, which
// every provider can filter on without escaping.
type Digest string

// Watch tells how to read another program's labels, to show its sandboxes as
// read-only sessions.
type Watch struct {
	TenantLabel  string
	SessionLabel string
	UserLabel    string
	AllowReclaim bool
}
