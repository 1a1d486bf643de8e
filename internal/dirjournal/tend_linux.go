package dirjournal

import (
	"context"
	"os"
	"syscall"
	"time"
	"unsafe"

	"github.com/sandboard/sandboard/internal/journal"
)

const (
	// linger lets a short step end, and make its own cut, before its changes are news.
	linger = 250 * time.Millisecond
	// walkAfter is the quiet after a step before a walk checks the events. lookEvery is
	// how often the processes are looked at afterwards, and lookRarely how often once none runs.
	walkAfter  = 3 * time.Second
	lookEvery  = 10 * time.Second
	lookRarely = time.Minute
	// Walks take at most one part in walkShare of the time. For processes alone, there is one each walkEvery.
	walkShare = 100
	walkEvery = 5 * time.Minute
	// watchesLast is how long the watches are kept while nothing happens.
	watchesLast = 10 * time.Minute
)

// tending is what the journal does between steps.
type tending struct {
	running bool
	// stepped wakes it at a step, where there are no events to do that.
	stepped chan struct{}
	// version grows with each piece of news, which closes and replaces the channel.
	version int64
	news    chan struct{}

	lastStep   time.Time
	lastChange time.Time
	// changingSince is the first event since the last cut. unannounced means that one came since the last news.
	changingSince time.Time
	unannounced   bool
	// othersRan means that some process has run since the last walk.
	othersRan bool
	// resting means that none had run at the last look.
	resting  bool
	looked   time.Time
	walked   time.Time
	walkCost time.Duration
}

func (j *Journal) noteStep() {
	j.lastStep = time.Now()
	if j.resting && j.index != nil && j.index.events.file != nil {
		_ = j.index.events.file.SetReadDeadline(j.lastStep) // This cuts the long wait short.
	}
	j.resting = false
	select {
	case j.stepped <- struct{}{}:
	default:
	}
}

func (j *Journal) noteEvents() {
	if j.index == nil || !j.index.events.drain() {
		return
	}
	j.lastChange = time.Now()
	j.unannounced = true
	if j.changingSince.IsZero() {
		j.changingSince = j.lastChange
	}
}

func (j *Journal) announce() {
	j.version++
	close(j.news)
	j.news = make(chan struct{})
}

// Wait returns once there is news of changes that no step's end will tell of, and gives the
// number to pass next time. The first call passes zero.
func (j *Journal) Wait(ctx context.Context, seen int64) (int64, error) {
	for {
		j.mu.Lock()
		version := j.version
		news := j.news
		kept := j.index != nil
		unsaved := len(j.cuts) > 0 || j.isUncut()
		j.mu.Unlock()
		switch {
		case !kept:
			return 0, journal.ErrNotKept
		case version != seen && unsaved:
			return version, nil
		}
		seen = version
		select {
		case <-news:
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}

func (j *Journal) startTending() {
	if j.index == nil || j.running {
		return
	}
	j.running = true
	j.announce()
	go func() {
		for j.tend() {
		}
	}()
}

// tend waits for events or for its next look, and reports whether the journal is still kept.
func (j *Journal) tend() bool {
	j.mu.Lock()
	if j.index == nil {
		j.running = false
		j.mu.Unlock()
		return false
	}
	events := j.index.events.file
	wait := lookEvery
	if j.resting {
		wait = lookRarely
	}
	if j.lastStep.After(j.walked) {
		wait = walkAfter
	}
	if j.unannounced {
		wait = 0
	}
	j.mu.Unlock()

	began := time.Now()
	if events != nil {
		awaitEvents(events, wait)
	} else {
		select {
		case <-j.stepped:
		case <-time.After(wait):
		}
	}
	timedOut := wait > 0 && time.Since(began) >= wait
	if !timedOut {
		time.Sleep(linger)
	}

	j.mu.Lock()
	defer j.mu.Unlock()
	made := j.made
	j.noteEvents()
	if j.index != nil && time.Since(j.lastStep) >= walkAfter && time.Since(j.looked) >= walkAfter {
		j.look()
	}
	if j.unannounced && j.isUncut() || j.made != made {
		j.announce()
	}
	j.unannounced = false
	return true
}

// awaitEvents reads none of them, since that needs the lock.
func awaitEvents(events *os.File, patience time.Duration) {
	raw, err := events.SyscallConn()
	if err != nil || events.SetReadDeadline(time.Now().Add(patience)) != nil {
		return
	}
	_ = raw.Read(func(fd uintptr) bool {
		var waiting int32
		_, _, _ = syscall.RawSyscall(syscall.SYS_IOCTL, fd, syscall.TIOCINQ, uintptr(unsafe.Pointer(&waiting))) //nolint:gosec // It takes a pointer.
		return waiting > 0
	})
}

// look finds what sends no event: a write through a mapping or through a name outside the
// workspace, and any change in a folder that is not watched.
func (j *Journal) look() {
	j.looked = time.Now()
	anyRan := len(j.counter().count(j.census, false).running(j.census)) > 0
	j.othersRan = j.othersRan || anyRan
	j.resting = !anyRan
	sinceWalk := time.Since(j.walked)
	affordable := sinceWalk >= walkShare*j.walkCost
	walkDue := j.lastStep.After(j.walked) || j.othersRan && sinceWalk >= walkEvery
	switch {
	case walkDue && affordable:
		j.cut(cutting{})
		j.cut(cutting{walk: true})
		j.othersRan = false
	case j.isUncut():
		// The server asks for a cut once this is quiet.
	case anyRan && (j.index.events.file != nil || affordable):
		j.cut(cutting{})
	}
	quiet := min(time.Since(j.lastStep), time.Since(j.lastChange))
	if j.index != nil && quiet >= watchesLast && !j.othersRan {
		j.index.events.close()
	}
	j.spool.trim()
}
