package templates

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
)

const day = 24 * time.Hour

var timeUnits = []struct {
	name   string
	length time.Duration
}{{"y", 365 * day}, {"d", day}, {"h", time.Hour}, {"min", time.Minute}, {"s", time.Second}}

// span rounds a length of time to one unit. js/times.js does the same.
func span(d time.Duration) string {
	for _, unit := range timeUnits {
		if n := float64(d) / float64(unit.length); n >= 0.98 {
			return fmt.Sprintf("%.0f %s", math.Round(n), unit.name)
		}
	}
	return "1 s"
}

// period writes a setting exactly, in the largest unit that divides it.
func period(d time.Duration) string {
	for _, unit := range timeUnits[1:] {
		if d > 0 && d%unit.length == 0 {
			return fmt.Sprintf("%d %s", d/unit.length, unit.name)
		}
	}
	return d.String()
}

func relative(t, now time.Time) string {
	switch d := now.Sub(t); {
	case d < 0:
		return "in " + span(-d)
	case d < 45*time.Second:
		return "just now"
	default:
		return span(d) + " ago"
	}
}

// Exact writes a time in full, in UTC.
func Exact(t time.Time) string { return t.UTC().Format("2 Jan 2006 15:04:05 UTC") }

// Took writes how long something ran.
func Took(d time.Duration) string {
	switch {
	case d < time.Millisecond:
		return "<1 ms"
	case d < time.Second:
		return fmt.Sprintf("%d ms", d.Milliseconds())
	case d < time.Minute:
		return fmt.Sprintf("%.1f s", d.Seconds())
	case d < time.Hour:
		return fmt.Sprintf("%d min %d s", d/time.Minute, d%time.Minute/time.Second)
	default:
		return fmt.Sprintf("%d h %d min", d/time.Hour, d%time.Hour/time.Minute)
	}
}

// Bytes writes a size, such as "1.5 MiB".
func Bytes(n int64) string { return humanize.IBytes(uint64(max(n, 0))) }

// Number writes a count with separators.
func Number[N ~int | ~int64](n N) string { return humanize.Comma(int64(n)) }

// Plural writes a count with its noun, such as "3 sandboxes".
func Plural[N ~int | ~int64](n N, one, many string) string {
	return Number(n) + " " + pick(n == 1, one, many)
}

// monthly turns an hourly cost into one for 730 hours.
func monthly(perHour float64) string { return money(perHour * 730) }

func money(amount float64) string {
	switch {
	case amount >= 100:
		return "$" + humanize.Comma(int64(math.Round(amount)))
	case amount > 0 && amount < 0.1:
		return "$" + humanize.FtoaWithDigits(amount, 4)
	default:
		return fmt.Sprintf("$%.2f", amount)
	}
}

func capital[S ~string](text S) string {
	first, size := utf8.DecodeRuneInString(string(text))
	if size == 0 {
		return ""
	}
	return string(unicode.ToUpper(first)) + string(text[size:])
}

// sentence dresses an error's message for a page.
func sentence(text string) string {
	if text == "" {
		return ""
	}
	return strings.TrimSuffix(capital(text), ".") + "."
}

func pick[T any](yes bool, a, b T) T {
	if yes {
		return a
	}
	return b
}

// withChosen keeps a filter from the URL on show, even if nothing has that value.
func withChosen[V ~string](values []V, chosen V) []V {
	if chosen == "" || slices.Contains(values, chosen) {
		return values
	}
	return append(slices.Clip(values), chosen)
}

func initial(name string) string {
	first, _ := utf8.DecodeRuneInString(name)
	return string(first)
}
