package testenv

import (
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// AddedMemory runs work, and returns the most memory that the process held
// meanwhile above what it held before, in MiB. Garbage counts.
func AddedMemory(work func()) float64 {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	held := func() float64 {
		metrics.Read(samples)
		return float64(samples[0].Value.Uint64()-samples[1].Value.Uint64()) / (1 << 20)
	}
	debug.FreeOSMemory()
	before, done, result := held(), make(chan struct{}), make(chan float64, 1)
	go func() {
		for peak, tick := before, time.Tick(5*time.Millisecond); ; {
			select {
			case <-tick:
				peak = max(peak, held())
			case <-done:
				result <- max(peak, held()) - before
				return
			}
		}
	}()
	func() {
		defer close(done)
		work()
	}()
	return <-result
}
