// Package samples is one small workspace, such as an agent might leave behind,
// with a real file of every kind that has a preview. All of its data is made up.
package samples

import (
	"embed"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"time"
)

// File is a sample. Its Path is relative to the workspace.
type File struct {
	Path string
	Data []byte
}

//go:embed workspace
var embedded embed.FS

// Files returns the workspace, sorted by path. Callers must not change the data.
func Files() []File { return slices.Clone(workspace()) }

// Data returns the content of one of [Files], or nil.
func Data(path string) []byte {
	for _, file := range workspace() {
		if file.Path == path {
			return file.Data
		}
	}
	return nil
}

var workspace = sync.OnceValue(func() []File {
	stored := must(fs.Sub(embedded, "workspace"))
	var files []File
	check(fs.WalkDir(stored, ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files = append(files, File{path, must(fs.ReadFile(stored, path))})
		}
		return err
	}))
	orders := readOrders(must(fs.ReadFile(stored, "data/orders.csv")))
	files = append(files,
		File{"reports/q3-sales.xlsx", workbook(orders)},
		File{"data/returns-munich.csv", returns()},
		File{"data/totals.bin", totals(orders)},
		File{"logs/job.log", jobLog()},
	)
	files = append(files, File{"exports/deliverables.zip", zipOf(files)}, File{"exports/source.tar.gz", tarOf(files)})
	slices.SortFunc(files, func(a, b File) int { return strings.Compare(a.Path, b.Path) })
	return files
})

// made is when the samples claim to have been written.
var made = time.Date(2026, time.October, 2, 9, 14, 0, 0, time.UTC)

// LogLine is line n of a job's log, with its newline.
func LogLine(n int, at time.Time) string {
	level, batch := "INFO ", n/4+1
	var message string
	switch {
	case n%97 == 60:
		level, message = "ERROR", fmt.Sprintf("fetch   batch %d failed: timed out after 30s; will try again", batch)
	case n%23 == 14:
		level, message = "WARN ", fmt.Sprintf("clean   order %06d has no region; using the customer's", 4100+n%480)
	case n%4 == 0:
		message = fmt.Sprintf("fetch   GET https://shop.example.com/api/orders?page=%d 200 in %d ms", batch, 80+n*37%240)
	case n%4 == 1:
		message = fmt.Sprintf("clean   batch %d: %d rows, %d duplicates removed", batch, 480+n*7%20, n%3)
	case n%4 == 2:
		message = fmt.Sprintf("load    batch %d written in %d ms", batch, 20+n*13%60)
	default:
		message = fmt.Sprintf("worker  checkpoint saved, memory %d MiB", 210+n*11%40)
	}
	return fmt.Sprintf("%s %s %s\n", at.UTC().Format(time.DateTime), level, message)
}

func jobLog() (log []byte) {
	for n := range 160 {
		log = append(log, LogLine(n, made.Add(time.Duration(n)*1700*time.Millisecond))...)
	}
	return log
}

// The samples are made in memory from embedded data, so an error is a bug.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
