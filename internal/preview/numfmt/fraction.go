package numfmt

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
)

// plainFraction is such as "# ??/??", "?/?" or "# ?/8". Fancier ones are refused.
var plainFraction = regexp.MustCompile(`^(?:([#0]) +)?[#?]+/(?:([#?]{1,4})|([1-9]\d{0,3}))$`)

func (s *section) fraction(size float64) (shown string, zero, ok bool) {
	parts := plainFraction.FindStringSubmatch(words(s.tokens))
	if parts == nil || size >= 1e9 {
		return "", false, false
	}
	mixed := parts[1] != ""
	whole, rest := math.Modf(size)
	denominator, _ := strconv.ParseFloat(parts[3], 64)
	numerator := math.Round(rest * denominator)
	if off := math.Abs(math.Abs(rest*denominator-numerator) - 0.5); off < 1e-9 && rest != float64(float32(rest)) {
		return "", false, false // A half, but for an error in binary, which programs round either way.
	}
	if parts[2] != "" {
		if numerator, denominator, ok = nearest(rest, math.Pow10(len(parts[2]))-1); !ok {
			return "", false, false
		}
	}
	if numerator == denominator {
		whole, numerator = whole+1, 0
	}
	switch {
	case whole == 0 && numerator == 0 && size != 0:
		return "", false, false
	case !mixed:
		shown = fmt.Sprintf("%.0f/%.0f", whole*denominator+numerator, denominator)
	case numerator == 0:
		shown = fmt.Sprintf("%.0f", whole)
	case whole == 0 && parts[1] == "#":
		shown = fmt.Sprintf("%.0f/%.0f", numerator, denominator)
	default:
		shown = fmt.Sprintf("%.0f %.0f/%.0f", whole, numerator, denominator)
	}
	return shown, size == 0, true
}

// nearest gives the last convergent of v's continued fraction that fits. Where
// another fraction is as near, programs differ, and so it is not sure.
func nearest(v, most float64) (numerator, denominator float64, sure bool) {
	n0, d0, n, d := 1.0, 0.0, 0.0, 1.0
	for rest := v; rest > 1e-9; {
		term := math.Floor(1/rest + 1e-9)
		if term*d+d0 > most {
			steps := math.Floor((most - d0) / d)
			return n, d, steps == 0 || math.Abs(v-n/d) < math.Abs(v-(steps*n+n0)/(steps*d+d0))
		}
		n0, d0, n, d, rest = n, d, term*n+n0, term*d+d0, 1/rest-term
	}
	return n, d, true
}
