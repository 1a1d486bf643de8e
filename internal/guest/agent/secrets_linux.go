package agent

import (
	"slices"
	"strings"
	"sync"

	"github.com/sandboard/sandboard/internal/process"
)

const (
	// maxKnownSecrets and maxKnownBytes bound what the guest remembers.
	maxKnownSecrets = 256
	maxKnownBytes   = 256 << 10
	// maxCarriedSecrets bounds those of other commands, each of which costs a pass over the output.
	maxCarriedSecrets = 32
)

// knownSecrets are those that commands were given, newest first. A secret outlives its
// command, in the processes and the files that the command leaves behind.
type knownSecrets struct {
	mu  sync.Mutex
	all process.Secrets
}

// admit remembers a new command's secrets, and returns all that is masked in its output.
func (k *knownSecrets) admit(own process.Secrets) process.Secrets {
	k.mu.Lock()
	defer k.mu.Unlock()
	others := slices.DeleteFunc(slices.Clone(k.all), func(s process.Secret) bool { return slices.Contains(own, s) })
	k.all = nil
	size := 0
	for _, secret := range slices.Concat(own, others) {
		size += len(secret.Name) + len(secret.Value)
		if size > maxKnownBytes || len(k.all) == maxKnownSecrets {
			break
		}
		k.all = append(k.all, secret)
	}
	others = slices.DeleteFunc(others, func(s process.Secret) bool { return !s.Evident() })
	return slices.Concat(own, others[:min(len(others), maxCarriedSecrets)])
}

// maskCommandLine also goes by the process's own environment, which has the secrets that
// a script exported, and those that only an earlier guest was told of.
func (k *knownSecrets) maskCommandLine(pid int, line string) string {
	k.mu.Lock()
	known := k.all
	k.mu.Unlock()
	words := append(strings.Split(readProc(pid, "environ"), "\x00"), strings.Fields(line)...)
	return slices.Concat(known, process.SecretsAssigned(words)).Finder().Mask(line)
}
