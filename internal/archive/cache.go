package archive

import (
	"slices"
	"sync"
	"time"
)

// An index is kept while its session is in use. The latest stays whatever its size;
// the others must fit in cachedEntries.
const (
	cachedFor     = 2 * time.Minute
	cachedEntries = 200_000
	cachedIndexes = 256
)

type sized interface{ entries() int }

type cache[T sized] struct {
	mu sync.Mutex
	// recent starts with the one used last.
	recent []cached[T]
}

type cached[T sized] struct {
	key    string
	value  T
	expiry *time.Timer
}

func (c *cache[T]) get(key string) (value T) {
	c.mu.Lock()
	defer c.mu.Unlock()
	i := slices.IndexFunc(c.recent, func(item cached[T]) bool { return item.key == key })
	if i < 0 {
		return value
	}
	found := c.recent[i]
	found.expiry.Reset(cachedFor)
	c.recent = slices.Insert(slices.Delete(c.recent, i, i+1), 0, found)
	return found.value
}

func (c *cache[T]) put(key string, value T) {
	c.mu.Lock()
	defer c.mu.Unlock()
	kept, entries := 0, 0
	c.drop(func(item cached[T]) bool {
		if item.key != key {
			kept, entries = kept+1, entries+item.value.entries()
		}
		return item.key == key || kept >= cachedIndexes || entries > cachedEntries
	})
	c.recent = slices.Insert(c.recent, 0, cached[T]{key, value, time.AfterFunc(cachedFor, func() { c.forget(key) })})
}

func (c *cache[T]) forget(key string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.drop(func(item cached[T]) bool { return item.key == key })
}

func (c *cache[T]) drop(match func(cached[T]) bool) {
	c.recent = slices.DeleteFunc(c.recent, func(item cached[T]) bool {
		if !match(item) {
			return false
		}
		item.expiry.Stop()
		return true
	})
}
