package fleet

import (
	"context"
	"io"
	"regexp"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/workspace"
)

// Limits of builds.
const (
	MaxBuildSteps = 100
	MaxBuildTime  = time.Hour
	// MaxUnfinishedBuilds is for each tenant, as are the bytes that it may upload in a day.
	MaxUnfinishedBuilds = 20
	MaxBuildUploads     = 10 << 30
)

// BuildID names a [Build].
type BuildID string

// BuildState is named as in E2B's protocol.
type BuildState string

// The states of a build.
const (
	BuildWaiting BuildState = "waiting"
	BuildRunning BuildState = "building"
	BuildReady   BuildState = "ready"
	BuildFailed  BuildState = "error"
)

// Build is one try to make a template.
type Build struct {
	ID     BuildID
	Tenant Tenant
	Name   TemplateName
	State  BuildState
	// Changed is when it took its state.
	Changed time.Time
	// Request holds a [BuildRequest], while it runs.
	Request Sealed
	BuildProgress
}

// BuildProgress is a stored format.
type BuildProgress struct {
	Tags   []Tag      `json:"tags,omitempty"`
	CPUs   float64    `json:"cpus,omitzero"`
	Memory int64      `json:"memory,omitzero"`
	Actor  string     `json:"actor,omitzero"`
	Log    []LogEntry `json:"log,omitempty"`
	// Failure says why it failed, and at which stage.
	Failure LogEntry `json:"failure,omitzero"`
}

// Stage is "base", a step's number from 1, or "finalize".
type Stage string

// The stages around the steps.
const (
	StageBase     Stage = "base"
	StageFinalize Stage = "finalize"
)

// LogLevel is named as in E2B's protocol.
type LogLevel string

// The levels of a build's log.
const (
	LogInfo  LogLevel = "info"
	LogWarn  LogLevel = "warn"
	LogError LogLevel = "error"
)

// LogEntry is one line of a build's log. It is a stored format, and also E2B's.
type LogEntry struct {
	Time    time.Time `json:"timestamp"`
	Level   LogLevel  `json:"level"`
	Message string    `json:"message"`
	Stage   Stage     `json:"step,omitzero"`
}

// BuildRequest says what to build. It is a stored format, and also E2B's.
type BuildRequest struct {
	FromImage    string        `json:"fromImage,omitzero"`
	FromTemplate string        `json:"fromTemplate,omitzero"`
	Force        bool          `json:"force,omitzero"`
	Steps        []Instruction `json:"steps,omitempty"`
	Start        string        `json:"startCmd,omitzero"`
	Ready        string        `json:"readyCmd,omitzero"`
}

// InstructionType is named as in a Dockerfile.
type InstructionType string

// The types of a build's steps.
const (
	InstructionCopy    InstructionType = "COPY"
	InstructionRun     InstructionType = "RUN"
	InstructionEnv     InstructionType = "ENV"
	InstructionWorkdir InstructionType = "WORKDIR"
	InstructionUser    InstructionType = "USER"
)

// Instruction is one step of a build.
type Instruction struct {
	Type  InstructionType `json:"type"`
	Args  []string        `json:"args"`
	Force bool            `json:"force,omitzero"`
	Files FilesHash       `json:"filesHash,omitzero"`
}

// FilesHash is a client's own key for the files of a COPY.
type FilesHash string

var filesHashes = regexp.MustCompile(`^[0-9a-f]{64}$`)

// Check refuses what is not a SHA-256 in hex.
func (h FilesHash) Check() error {
	if !filesHashes.MatchString(string(h)) {
		return errs.Invalid("a hash of files must be 64 hex digits")
	}
	return nil
}

// BuildFiles names one upload.
type BuildFiles struct {
	Deployment Deployment
	Tenant     Tenant
	Hash       FilesHash
}

// BuildFileStore keeps uploads for a day or two, where every replica can read them.
type BuildFileStore interface {
	// HasBuildFiles reports whether they will still be there for a build that starts now.
	HasBuildFiles(ctx context.Context, files BuildFiles, now time.Time) (bool, error)
	// PutBuildFiles checks a tar, and stores it.
	PutBuildFiles(ctx context.Context, files BuildFiles, now time.Time, tar io.Reader) error
	// BuildFiles streams them as if they were below dir.
	BuildFiles(ctx context.Context, files BuildFiles, now time.Time, dir workspace.Path) workspace.Tree
	CollectBuildFiles(ctx context.Context, deployment Deployment, now time.Time) error
}
