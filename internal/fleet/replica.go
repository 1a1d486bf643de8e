package fleet

import "time"

// Replica is what a running server says of its configuration.
type Replica struct {
	ID   string
	Host string
	Seen time.Time
	// Loaded is when it last applied its file, and InForce the start of that file's SHA-256.
	Loaded  time.Time
	InForce string
	// Reloaded means that an admin has applied that file, here or on another replica, since the start.
	Reloaded bool
	// OnDisk differs from InForce once the file has been edited.
	OnDisk string
	// Refused says why its latest reload changed nothing, until the file changes again.
	Refused string
	// Changes are those of its latest reload.
	Changes []string
	// NeedsRestart names the settings of the file in force that it could not take on.
	NeedsRestart []string
}

// Replicas are the servers that share a database.
type Replicas []Replica

// Versions counts the different files that they run on.
func (all Replicas) Versions() int {
	seen := map[string]bool{}
	for _, r := range all {
		seen[r.InForce] = true
	}
	return len(seen)
}

// Differ reports whether the replicas run on more than one file.
func (all Replicas) Differ() bool { return all.Versions() > 1 }
