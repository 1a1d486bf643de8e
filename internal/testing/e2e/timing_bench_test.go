package e2e

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/providers/docker/dockertest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

// A floor is the least that some kind of work can cost on this machine, with no sandbox and no record.
type floor string

const (
	oneRequest floor = "a request"
	oneSync    floor = "a synced write"
	oneProcess floor = "a process"
	oneWalk    floor = "find"
	oneTar     floor = "tar and gzip"
	oneCopy    floor = "cp -r and sync"
)

// timingRow is one row of the table.
type timingRow struct {
	name  string
	floor floor
	work  func()
}

// workload is a session whose files are part of Go's own source, which nothing here is tuned to.
type workload struct {
	name, source string
	steps        int
}

// timings has each row's median, by its column.
type timings struct {
	rows   []timingRow
	median map[[2]string]time.Duration
}

func (t *timings) note(row timingRow, column string, took time.Duration) {
	if !slices.ContainsFunc(t.rows, func(other timingRow) bool { return other.name == row.name }) {
		t.rows = append(t.rows, row)
	}
	t.median[[2]string{row.name, column}] = took
}

// take repeats quick work more often than slow.
func (t *timings) take(row timingRow, column string) {
	var times []time.Duration
	for began := time.Now(); len(times) < 15 && time.Since(began) < time.Second; {
		start := time.Now()
		row.work()
		times = append(times, time.Since(start))
	}
	slices.Sort(times)
	t.note(row, column, times[len(times)/2])
}

var timingColumns = []string{"local, small", "local, large", "Docker, small", "Docker, large"}

func (t *timings) markdown() string {
	ms := func(d time.Duration) string {
		return strconv.FormatFloat(d.Seconds()*1000, 'f', map[bool]int{true: 1}[d < 10*time.Millisecond], 64)
	}
	table := "| Work | " + strings.Join(timingColumns, " | ") + " | Floor: small; large |\n|---|--:|--:|--:|--:|---|\n"
	for _, row := range t.rows {
		if row.floor == "" {
			continue
		}
		table += "| " + row.name
		for _, column := range timingColumns {
			table += " | " + ms(t.median[[2]string{row.name, column}])
		}
		floorIn := func(column string) string { return ms(t.median[[2]string{string(row.floor), column}]) }
		table += fmt.Sprintf(" | %s: %s; %s |\n", row.floor, floorIn(timingColumns[0]), floorIn(timingColumns[1]))
	}
	return table
}

// BenchmarkEverything times each page, call, command and tool of the built program. $TIMINGS names a file for its table.
func BenchmarkEverything(b *testing.B) {
	testenv.Program(b, "bwrap", "install bubblewrap")
	goroot, err := exec.Command("go", "env", "GOROOT").Output()
	must(b, err)
	source := filepath.Join(strings.TrimSpace(string(goroot)), "src")
	engine := dockertest.Start(b)
	engine.Import(b, pythonImage, dockertest.PythonLayer(b))
	all := &timings{median: map[[2]string]time.Duration{}}
	for _, provider := range [][2]string{{"local", "{name: one, type: local}"}, {"Docker", fmt.Sprintf("{name: one, type: docker, image: %q, host: %q}", pythonImage, engine.Host)}} {
		server := install(b, "providers: ["+provider[1]+"]").start("--e2b-listen", "127.0.0.1:0")
		for _, w := range []workload{{"small", filepath.Join(source, "net", "http"), 10}, {"large", source, 1000}} {
			column := provider[0] + ", " + w.name
			s := fill(b, server, w)
			for _, row := range slices.Concat(s.floors(), s.pages(), s.reads(), s.tools(), s.changes(), s.commands()) {
				all.take(row, column)
			}
			s.timeSDK(all, column)
			began := time.Now()
			s.call("DELETE", s.path, "")
			all.note(timingRow{name: "`DELETE S`, with its archive", floor: oneTar}, column, time.Since(began))
		}
		server.stop()
	}
	b.ReportMetric(0, "ns/op")
	out := io.Writer(os.Stdout)
	if name := os.Getenv("TIMINGS"); name != "" {
		file, err := os.Create(name)
		must(b, err)
		defer file.Close()
		out = file
	}
	_, err = io.WriteString(out, timingsHeading+all.markdown())
	must(b, err)
}

const timingsHeading = `# Timings

` + "`task timings`" + ` writes this page. Each figure is a median in milliseconds, on the machine that [Performance](../performance.md) names.
The small session holds Go's ` + "`net/http`" + ` source and has run 10 commands. The large one holds all of Go's source, some 11,000 files,
and has run 1,000. A floor is the least that such work costs here with no sandbox and no record. ` + "`S`" + ` is a session.

`
