package process

import "time"

// Resources are what a sandbox uses at one moment. A limit of zero is unknown.
type Resources struct {
	// CPUTime is all that its processes have used so far.
	CPUTime             time.Duration
	CPUs                float64
	Memory, MemoryLimit int64
	// Disk is what /workspace takes, and DiskLimit that plus what is free beside it.
	Disk, DiskLimit int64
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

// Info describes a running process.
type Info struct {
	PID     int
	Command string
	Memory  int64
}

// Folder is the size of a folder with all that it holds.
type Folder struct {
	Name string
	Size int64
}
