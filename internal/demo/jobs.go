package demo

import (
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/sandboard/sandboard/internal/demo/samples"
)

// A job is the kind of work that an agent did in a chat.
type job int

const (
	analysis job = iota
	coding
	writing
	triage
	training
	// everything leaves one file of each kind that the dashboard can preview.
	everything
)

func (j job) String() string {
	return [...]string{"analysis", "coding", "writing", "triage", "training", "analysis"}[j]
}

// request is what the user first asked for.
func (j job) request() string {
	return [...]string{
		"Chart the data, and write it up",
		"Write the code, with tests",
		"Write a first draft",
		"Find the cause in the logs",
		"Train the model",
		"Put the report together",
	}[j]
}

// work is what an agent leaves behind. Its commands use only the tools of a base system.
type work struct {
	files    []samples.File
	commands []string
}

func text(path, format string, args ...any) samples.File {
	return samples.File{Path: path, Data: fmt.Appendf(nil, format, args...)}
}

func (c chat) work(now time.Time) work {
	random := rand.New(rand.NewPCG(uint64(crc32.ChecksumIEEE([]byte(c.title))), 0))
	switch c.job {
	case analysis:
		return analysisWork(c.title, random)
	case coding:
		return work{
			[]samples.File{text("README.md", codingReadme, c.title), text("retry.py", retrySource), text("test_retry.py", retryTest)},
			[]string{"grep -n 'def ' retry.py test_retry.py", "grep -rn FIXME --include='*.py' ."},
		}
	case writing:
		return work{[]samples.File{text("draft.md", draft, c.title, c.email())}, []string{"wc -w draft.md"}}
	case triage:
		return work{
			[]samples.File{{Path: "logs/service.log", Data: logLines(0, 200+random.IntN(400), now)}, text("findings.md", findings, c.title)},
			[]string{"grep -iE 'warn|error' logs/service.log | tail -n 20"},
		}
	case training:
		return trainingWork(c.title, random)
	default:
		return work{samples.Files(), []string{"wc -l data/orders.csv", "ls -l reports/q4-sales.xlsx", "ls -l reports"}}
	}
}

// logLines returns lines from up to to, a second apart, the last at end.
func logLines(from, to int, end time.Time) []byte {
	var log []byte
	for n := from; n < to; n++ {
		log = append(log, samples.LogLine(n, end.Add(time.Duration(n+1-to)*time.Second))...)
	}
	return log
}

func analysisWork(title string, random *rand.Rand) work {
	var rows, bars, table strings.Builder
	for i, region := range []string{"North", "South", "East", "West"} {
		total := 0
		for week := 1; week <= 13; week++ {
			orders := 40 + 25*i + random.IntN(90)
			total += orders
			fmt.Fprintf(&rows, "%s,%d,%d,%.2f\n", region, week, orders, float64(orders)*(38+9*random.Float64()))
		}
		fmt.Fprintf(&bars, chartBar, 32+36*i, region, 16+36*i, total/7, 78+total/7, 32+36*i, total)
		fmt.Fprintf(&table, "| %s | %d |\n", region, total)
	}
	return work{
		[]samples.File{
			text("data.csv", "region,week,orders,revenue\n%s", rows.String()),
			text("chart.svg", chart, bars.String()),
			text("report.md", report, title, table.String()),
		},
		[]string{"tail -n +2 data.csv | sort -t, -k3 -nr | head -n 5"},
	}
}

func trainingWork(title string, random *rand.Rand) work {
	var metrics strings.Builder
	for epoch := 1; epoch <= 24; epoch++ {
		loss := 1.9/float64(epoch+1) + random.Float64()/40
		fmt.Fprintf(&metrics, "{\"epoch\": %d, \"loss\": %.4f, \"accuracy\": %.4f}\n", epoch, loss, 0.97-loss/2)
	}
	return work{
		[]samples.File{
			text("config.json", "{\"name\": %q, \"epochs\": 24, \"batch_size\": 64, \"learning_rate\": 0.0003}\n", title),
			text("runs/metrics.jsonl", "%s", metrics.String()),
		},
		[]string{"tail -n 1 runs/metrics.jsonl"},
	}
}
