package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"
)

// kibibytes reads one line of a file in /proc.
func kibibytes(b *testing.B, path, name string) float64 {
	text, err := os.ReadFile(path)
	must(b, err)
	n, err := strconv.ParseFloat(string(regexp.MustCompile(name + `:\s+(\d+)`).FindSubmatch(text)[1]), 64)
	must(b, err)
	return n
}

func kibibytesIn(b *testing.B, path string) (total float64) {
	must(b, filepath.Walk(path, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().IsRegular() {
			total += float64(info.Size()) / 1024
		}
		return err
	}))
	return total
}

// BenchmarkSizing measures what Sandboard itself takes, with 100 sandboxes on Docker that each run 20 commands.
// Each command prints 1 KiB and adds that to a file.
func BenchmarkSizing(b *testing.B) {
	const sandboxes, each = 100, 20
	in := install(b, "providers:\n"+dockerProvider(b, "box"))
	server := in.start()
	serverMiB := func() float64 {
		return kibibytes(b, fmt.Sprintf("/proc/%d/status", server.cmd.Process.Pid), "VmRSS") / 1024
	}
	machineMiB := func() float64 { return kibibytes(b, "/proc/meminfo", "AnonPages") / 1024 }
	b.ReportMetric(serverMiB(), "empty-server-MiB")
	in.succeeds("backup", "empty.db")
	before := machineMiB()
	name := func(i int) string { return fmt.Sprint("acme/chat-", i) }
	for i := range sandboxes {
		server.begin(name(i), "{}", "a.txt", "a")
	}
	began := time.Now()
	for n := range sandboxes * each {
		server.shell(name(n%sandboxes), "head -c 768 /dev/urandom | base64 | tee -a a.txt")
	}
	b.ReportMetric(sandboxes*each/time.Since(began).Seconds(), "commands/s")
	b.ReportMetric(serverMiB(), "busy-server-MiB")
	b.ReportMetric((machineMiB()-before)/sandboxes, "machine-MiB/sandbox")
	server.stop()
	in.succeeds("backup", "full.db")
	b.ReportMetric((kibibytesIn(b, in.path("full.db"))-kibibytesIn(b, in.path("empty.db")))/(sandboxes*each), "database-KiB/command")
	b.ReportMetric(kibibytesIn(b, in.path("sandboard/archives"))/(sandboxes*each), "store-KiB/command")
	b.ReportMetric(0, "ns/op")
}
