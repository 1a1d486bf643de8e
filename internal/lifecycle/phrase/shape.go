package phrase

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/sandboard/sandboard/internal/sandbox"
)

// ShapeChange names what differs, such as "image python:3.12 → python:3.13".
func ShapeChange(was, now sandbox.Shape) string {
	if was == (sandbox.Shape{}) {
		return "image not recorded → " + cmp.Or(sandbox.ImageTitle(now.Image), "none")
	}
	var parts []string
	note := func(what, was, now string) {
		if was != now {
			parts = append(parts, what+" "+was+" → "+now)
		}
	}
	size := func(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }
	note("image", sandbox.ImageTitle(was.Image), sandbox.ImageTitle(now.Image))
	note("memory", size(was.Memory), size(now.Memory))
	note("cpus", fmt.Sprint(was.CPUs), fmt.Sprint(now.CPUs))
	note("pids", fmt.Sprint(was.Pids), fmt.Sprint(now.Pids))
	note("disk", size(was.Disk), size(now.Disk))
	note("allow_root", fmt.Sprint(was.Root), fmt.Sprint(now.Root))
	return cmp.Or(strings.Join(parts, ", "), "much the same sizes")
}
