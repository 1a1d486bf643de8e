package numfmt

import (
	"strconv"
	"strings"
)

// significant is how many digits of a number Excel keeps.
const significant = 15

// decimal is 0.digits × 10^point. Excel scales and rounds these digits, not the
// binary number, in which 0.145 is a little less than it reads.
type decimal struct {
	// digits has no trailing zeros, and so is empty for zero.
	digits string
	point  int
}

func decimalOf(v float64) decimal {
	mantissa, power, _ := strings.Cut(strconv.FormatFloat(v, 'e', significant-1, 64), "e")
	point, _ := strconv.Atoi(power)
	return decimal{strings.TrimRight(strings.Replace(mantissa, ".", "", 1), "0"), point + 1}
}

func (d decimal) zero() bool { return d.digits == "" }

// round takes a half away from zero.
func (d decimal) round(places int) decimal {
	switch keep := d.point + places; {
	case keep >= len(d.digits):
		return d
	case keep < 0:
		return decimal{}
	case d.digits[keep] < '5':
		return decimal{strings.TrimRight(d.digits[:keep], "0"), d.point}
	default:
		head := []byte(strings.TrimRight(d.digits[:keep], "9"))
		if len(head) == 0 {
			return decimal{"1", d.point + 1}
		}
		head[len(head)-1]++
		return decimal{string(head), d.point}
	}
}

// split gives the digits before and after the point, with no zeros at the outer ends.
func (d decimal) split() (whole, fraction string) {
	switch {
	case d.zero():
		return "", ""
	case d.point <= 0:
		return "", strings.Repeat("0", -d.point) + d.digits
	case d.point >= len(d.digits):
		return d.digits + strings.Repeat("0", d.point-len(d.digits)), ""
	}
	return d.digits[:d.point], d.digits[d.point:]
}
