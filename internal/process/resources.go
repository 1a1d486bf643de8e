package process

import "time"

// Resources are what a sandbox uses at one moment. A limit of zero is unknown.
type Resources struct {
	// CPUTime is all that its processes have used so far.
	CPUTime             time.Duration
	CPUs                float64
	Memory, MemoryLimit int64
	// Disk is all that the sandbox has written, and DiskOutside the part that is not in /workspace.
	Disk, DiskOutside int64
	// DiskLimit is its limit, or what it has plus what is free if that is less.
	DiskLimit int64
	// Processes are the largest by memory, and Folders the largest at the top of /workspace.
	Processes []Info
	Folders   []Folder
	Ports     []uint16
}

// The most that [Resources] lists.
const (
	MaxProcesses = 50
	MaxFolders   = 8
	MaxPorts     = 50
)

// MaxCommandLine is how many bytes are given of a process's command line.
const MaxCommandLine = 300

// KeepAlive is in the command line of each process whose only job is to keep a container running.
const KeepAlive = "sleep 2147483647"

// Identity names a process, and never a later one that has the same id.
type Identity struct {
	PID int
	// Started counts the clock's ticks from the machine's start to its own.
	Started int64
}

// Info describes a running process.
type Info struct {
	Identity
	Command string
	Memory  int64
	// CPUTime is what it has used so far. The server works out CPUPercent from two readings.
	CPUTime    time.Duration
	CPUPercent float64 `json:"-"`
	// Origin is the command that started it, if that is known.
	Origin ID `json:",omitzero"`
	// Leftover means that a command started it, and has ended.
	Leftover bool `json:",omitzero"`
}

// Writer is a process which may write to some files, by itself or through those below it.
type Writer struct {
	Info
	// Holds is one of those files that is open or mapped for writing, if any is.
	Holds []byte `json:",omitempty"`
}

// Folder is the size of a folder with all that it holds.
type Folder struct {
	Name string
	Size int64
}
