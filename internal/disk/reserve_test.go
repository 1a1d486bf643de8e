package disk_test

import (
	"testing"

	"github.com/sandboard/sandboard/internal/disk"
)

func TestADiskRunsOutOfInodesWhileItHasBytes(t *testing.T) {
	for _, c := range []struct {
		files, free int64
		low, full   bool
	}{
		{files: 0, free: 0},
		{files: 500_000, free: 400_000},
		{files: 90_000_000, free: 200_000},
		{files: 500_000, free: 40_000, low: true},
		{files: 500_000, free: 50, low: true, full: true},
	} {
		space := disk.Space{Size: 100 << 30, Free: 90 << 30, FullReserve: 64 << 20, Files: c.files, FreeFiles: c.free}
		if space.Low() != c.low || space.Full() != c.full {
			t.Errorf("%d of %d free: low is %t, and full is %t", c.free, c.files, space.Low(), space.Full())
		}
	}
}
