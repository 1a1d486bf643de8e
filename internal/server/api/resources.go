package api

import (
	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/server"
)

type resourcesJSON struct {
	CPUPercent  float64       `json:"cpu_percent" doc:"100 is one busy core."`
	CPUs        float64       `json:"cpus"`
	Memory      int64         `json:"memory_bytes"`
	MemoryLimit int64         `json:"memory_limit" doc:"Zero if unknown."`
	Disk        int64         `json:"disk_bytes" doc:"All that the sandbox has written, /tmp included."`
	DiskLimit   int64         `json:"disk_limit" doc:"Its limit, or what it has and what is free beside it, if that is less."`
	Processes   []ProcessJSON `json:"processes" nullable:"false" doc:"The largest by memory."`
	Ports       []uint16      `json:"ports" nullable:"false" doc:"TCP ports that something listens on."`
	Folders     []folderJSON  `json:"folders" nullable:"false" doc:"The largest at the top of /workspace."`
}

type folderJSON struct {
	Name string `json:"name"`
	Size int64  `json:"size"`
}

func getResources(r *server.Request, _ *SessionParams) (resourcesJSON, error) {
	usage, err := r.Session.Measure(r.Ctx())
	return resourcesJSON{
		CPUPercent: usage.Latest.CPUPercent, CPUs: usage.CPUs, Memory: usage.Memory, MemoryLimit: usage.MemoryLimit, Disk: usage.Disk, DiskLimit: usage.DiskLimit,
		Processes: each(usage.Processes, processJSONOf),
		Ports:     append([]uint16{}, usage.Ports...),
		Folders:   each(usage.Folders, func(f process.Folder) folderJSON { return folderJSON(f) }),
	}, err
}
