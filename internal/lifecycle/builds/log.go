package builds

import (
	"bytes"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle"
	"github.com/sandboard/sandboard/internal/lifecycle/background"
	"github.com/sandboard/sandboard/internal/process"
)

const (
	flushEvery = 200 * time.Millisecond
	// maxOutput bounds what a log keeps of commands' output, with lineCost for each line. Its own lines are always kept.
	maxOutput = 1 << 20
	lineCost  = 100
	maxLine   = 4 << 10
)

// buildLog collects a build's lines until they are stored.
type buildLog struct {
	now func() time.Time

	mu    sync.Mutex
	all   []fleet.LogEntry
	stage fleet.Stage
	size  int
	// partial is the line that each stream is in the middle of.
	partial map[process.Stream][]byte
}

func newLog(before []fleet.LogEntry, now func() time.Time) *buildLog {
	log := &buildLog{now: now, all: before, partial: map[process.Stream][]byte{}}
	for _, entry := range before {
		log.size += len(entry.Message) + lineCost
	}
	return log
}

func (l *buildLog) begin(stage fleet.Stage) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stage = stage
}

func (l *buildLog) entries() []fleet.LogEntry {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clip(l.all)
}

func (l *buildLog) say(level fleet.LogLevel, message string) fleet.LogEntry {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.add(level, message)
}

func (l *buildLog) add(level fleet.LogLevel, message string) fleet.LogEntry {
	message = strings.ToValidUTF8(message[:min(len(message), maxLine)], "")
	entry := fleet.LogEntry{Time: l.now().UTC(), Level: level, Message: message, Stage: l.stage}
	l.all = append(l.all, entry)
	return entry
}

// output takes a command's output. Secrets are masked in whole lines, since a chunk may end inside one.
func (l *buildLog) output(secrets *process.Finder, chunk process.Chunk) {
	l.mu.Lock()
	defer l.mu.Unlock()
	rest := append(l.partial[chunk.Stream], chunk.Data...)
	for {
		line, after, whole := bytes.Cut(rest, []byte("\n"))
		if !whole && len(rest) < maxOutput {
			break
		}
		l.addOutput(secrets.Mask(string(line)))
		rest = after
	}
	l.partial[chunk.Stream] = rest
}

func (l *buildLog) endOutput(secrets *process.Finder) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, rest := range l.partial {
		l.addOutput(secrets.Mask(string(rest)))
	}
	clear(l.partial)
}

func (l *buildLog) addOutput(line string) {
	// A progress bar draws over its own line.
	line = strings.TrimRight(line, "\r")
	line = line[strings.LastIndexByte(line, '\r')+1:]
	if line == "" || l.size > maxOutput {
		return
	}
	l.size += len(l.add(fleet.LogInfo, line).Message) + lineCost
	if l.size > maxOutput {
		l.add(fleet.LogWarn, "The log is full, and keeps no more output.")
	}
}

// follow stores the log as it grows. It returns why the build must stop.
func (b *Builds) follow(ctx context.Context, lease lifecycle.Lease, id fleet.BuildID, log *buildLog) error {
	const checkEvery = 5 // A quiet build still hears of a suspension.
	stored := 0
	for pass := 0; background.Sleep(ctx, flushEvery) == nil; pass++ {
		entries := log.entries()
		if len(entries) == stored && pass%checkEvery != 0 {
			continue
		}
		var refusal error
		err := b.db.RecordBuild(ctx, lease, fleet.BySystem().Actor, func(rec lifecycle.BuildRecord) error {
			build, _ := rec.Build(id)
			refusal = checkNotSuspended(rec, build.Tenant)
			if len(entries) > len(build.Log) {
				build.Log = entries
				rec.PutBuild(build)
			}
			return nil
		})
		if refusal != nil {
			return refusal
		}
		if err == nil {
			stored = len(entries)
		}
	}
	return nil
}
