package demo

import (
	"context"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/process"
)

// charted is the chat whose agent works in cells.
var charted = chat{acme, "yusuf", "Chart the sales by region", analysis, 45 * time.Minute, idles}

const chartedSales = "region,amount\nNorth,1200\nSouth,800\nEast,1430\nWest,610\nNorth,450\nSouth,390\n"

// The cells need no package, so that they run wherever there is Python. The fourth overwrites what the fifth needs.
var chartedCells = []string{
	`import csv
rows = list(csv.DictReader(open("sales.csv")))
print(len(rows), "rows of sample data")`,
	`totals = {}
for row in rows:
    totals[row["region"]] = totals.get(row["region"], 0) + int(row["amount"])
totals`,
	`class Bars:
    def _repr_svg_(self):
        bar = '<text x="12" y="{0}">{1}</text><rect x="70" y="{2}" width="{3}" height="22" fill="#3a63d8"/><text x="{4}" y="{0}">{5}</text>'
        bars = [bar.format(28 + 32 * i, name, 12 + 32 * i, n // 5, 78 + n // 5, n) for i, (name, n) in enumerate(totals.items())]
        return '<svg xmlns="http://www.w3.org/2000/svg" width="460" height="142" font-family="sans-serif" font-size="14">%s</svg>' % "".join(bars)
Bars()`,
	`with open("sales.csv", "w") as out:
    csv.writer(out, lineterminator="\n").writerows([("region", "total"), *totals.items()])`,
	`max(int(row["amount"]) for row in csv.DictReader(open("sales.csv")))`,
}

func (d *Demo) runCells(ctx context.Context, c chat) error {
	if !d.canRun(c) {
		return nil
	}
	if err := d.beginTurn(ctx, c, "Chart it, and find the largest sale"); err != nil {
		return err
	}
	if err := d.upload(ctx, c, text("sales.csv", "%s", chartedSales)); err != nil {
		return err
	}
	for _, code := range chartedCells {
		_, _, err := d.core.Commands.RunCell(ctx, c.key(), fleet.CellRequest{Code: code}, backend, func(process.Chunk) error { return nil })
		if errs.CodeOf(err) == errs.CodeInvalid {
			return nil // There is no Python, and the story says so.
		}
		if err != nil {
			return err
		}
	}
	return nil
}
