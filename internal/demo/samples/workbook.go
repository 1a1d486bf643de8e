package samples

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"strconv"
	"time"

	"github.com/xuri/excelize/v2"
)

type order struct {
	id, region, product string
	date                time.Time
	quantity            int
	total               float64
}

func readOrders(data []byte) (orders []order) {
	for _, row := range must(csv.NewReader(bytes.NewReader(data)).ReadAll())[1:] {
		orders = append(orders, order{
			id: row[0], date: must(time.Parse(time.DateOnly, row[1])), region: row[2], product: row[3],
			quantity: must(strconv.Atoi(row[4])), total: must(strconv.ParseFloat(row[6], 64)),
		})
	}
	return orders
}

func workbook(orders []order) []byte {
	book := excelize.NewFile()
	defer book.Close()
	check(book.SetSheetName("Sheet1", "Summary"))
	must(book.NewSheet("Orders"))
	format := func(sheet, columns, code string) {
		check(book.SetColStyle(sheet, columns, must(book.NewStyle(&excelize.Style{CustomNumFmt: &code}))))
	}
	format("Summary", "C:F", `"$"#,##0`)
	format("Summary", "G", "0.0%")
	format("Orders", "B", "d mmm yyyy")
	format("Orders", "F", `"$"#,##0.00`)
	put := func(sheet string, row int, cells ...any) {
		check(book.SetSheetRow(sheet, fmt.Sprint("A", row), &cells))
	}

	var total float64
	count, revenue := map[string]int{}, map[string][3]float64{}
	put("Orders", 1, "Order", "Date", "Region", "Product", "Quantity", "Total")
	for i, o := range orders {
		put("Orders", i+2, o.id, o.date, o.region, o.product, o.quantity, o.total)
		for _, region := range []string{o.region, "All"} {
			months := revenue[region]
			months[o.date.Month()-time.July] += o.total
			revenue[region] = months
			count[region]++
		}
		total += o.total
	}
	put("Summary", 1, "Q3 sales (sample data)")
	put("Summary", 3, "Region", "Orders", "July", "August", "September", "Quarter", "Share")
	for i, region := range []string{"North", "West", "South", "East", "All"} {
		m := revenue[region]
		put("Summary", i+4, region, count[region], m[0], m[1], m[2], m[0]+m[1]+m[2], (m[0]+m[1]+m[2])/total)
	}
	return must(book.WriteToBuffer()).Bytes()
}
