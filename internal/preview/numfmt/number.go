package numfmt

import (
	"slices"
	"strconv"
	"strings"
)

// number shows a size. A minus is left off what rounds to zero, as in Excel.
func (s *section) number(size float64, minus bool) (shown string, ok bool) {
	zero := false
	switch {
	case s.has(general):
		shown, ok = s.general(size)
	case !s.has(digit):
		// Whether a minus goes before mere words differs from program to program.
		return words(s.tokens), !s.has(exponent) && !minus
	case s.has(slash):
		shown, zero, ok = s.fraction(size)
	default:
		shown, zero, ok = s.decimal(size)
	}
	if minus && !zero {
		shown = "-" + strings.TrimSpace(shown)
	}
	return shown, ok
}

func (s *section) general(size float64) (string, bool) {
	at := s.index(general)
	return words(s.tokens[:at]) + General(size) + words(s.tokens[at+1:]),
		!s.has(digit, point, comma, percent, slash, exponent) && count(s.tokens, general) == 1
}

func (t token) shown() string {
	if t.kind == padding {
		return " "
	}
	return t.text
}

func words(tokens []token) string {
	var out strings.Builder
	for _, t := range tokens {
		out.WriteString(t.shown())
	}
	return out.String()
}

func count(tokens []token, k kind) (n int) {
	for _, t := range tokens {
		if t.kind == k {
			n++
		}
	}
	return n
}

// cut parts tokens at the first of a kind, which stays with what follows.
func cut(tokens []token, k kind) (before, from []token) {
	if i := slices.IndexFunc(tokens, func(t token) bool { return t.kind == k }); i >= 0 {
		return tokens[:i], tokens[i:]
	}
	return tokens, nil
}

// commas takes the commas out: one between digits groups thousands, and each one
// after them divides by a thousand.
func commas(all []token) (tokens []token, grouped bool, thousands int, ok bool) {
	for i, t := range all {
		if t.kind != comma {
			tokens = append(tokens, t)
			continue
		}
		switch {
		case len(tokens) == 0 || tokens[len(tokens)-1].kind != digit:
			return nil, false, 0, false
		case i+1 < len(all) && all[i+1].kind == digit && all[i-1].kind == digit && count(tokens, point) == 0:
			grouped = true
		case count(all[i:], digit) == 0:
			thousands++
		default:
			return nil, false, 0, false
		}
	}
	return tokens, grouped, thousands, true
}

func (s *section) decimal(size float64) (shown string, zero, ok bool) {
	tokens, grouped, thousands, ok := commas(s.tokens)
	mantissa, power := cut(tokens, exponent)
	before, after := cut(mantissa, point)
	if !ok || count(tokens, point) > min(1, len(after)) || count(tokens, exponent) > 1 || count(tokens, percent) > 1 {
		return "", false, false
	}
	d, places := decimalOf(size), count(after, digit)
	d.point += 2*count(tokens, percent) - 3*thousands
	suffix := ""
	if power != nil {
		step := count(before, digit)
		if step == 0 || grouped || thousands > 0 || s.has(percent) || count(power, digit) == 0 {
			return "", false, false
		}
		d, suffix = scientific(d, step, places, power)
	}
	d = d.round(places)
	whole, fraction := d.split()
	if power != nil && d.zero() {
		whole = strings.Repeat("0", count(before, digit))
	}
	if grouped && !adjacent(before) {
		return "", false, false
	}
	return wholePart(before, whole, grouped) + fractionPart(after, fraction) + suffix, d.zero(), true
}

// scientific picks a power of ten that is a multiple of step.
func scientific(d decimal, step, places int, tokens []token) (mantissa decimal, suffix string) {
	power := 0
	if !d.zero() {
		power = d.point - 1 - ((d.point-1)%step+step)%step
		if d.point -= power; d.round(places).point > step {
			d, power = decimal{"1", 1}, power+step
		}
	}
	suffix = tokens[0].text[:1]
	if power < 0 {
		suffix += "-"
	} else if tokens[0].text[1] == '+' {
		suffix += "+"
	}
	return d, suffix + wholePart(tokens[1:], strconv.Itoa(max(power, -power)), false)
}

// adjacent reports whether nothing comes between the digits.
func adjacent(tokens []token) bool {
	_, from := cut(tokens, digit)
	n := count(from, digit)
	return count(from[:n], digit) == n
}

// absent is what a placeholder shows when it has no digit.
var absent = map[string]string{"0": "0", "?": " "}

// wholePart fills placeholders from the right. The first takes all that is left.
func wholePart(tokens []token, digits string, grouped bool) string {
	left := count(tokens, digit)
	if left == 0 {
		return words(tokens) + digits
	}
	var out strings.Builder
	put := func(digit string, place int) {
		if out.WriteString(digit); grouped && place > 1 && place%3 == 1 && strings.TrimSpace(digit) != "" {
			out.WriteString(",")
		}
	}
	for _, t := range tokens {
		if t.kind != digit {
			out.WriteString(t.shown())
			continue
		}
		if len(digits) < left {
			put(absent[t.text], left)
		}
		for ; len(digits) >= left; digits = digits[1:] {
			put(digits[:1], len(digits))
		}
		left--
	}
	return out.String()
}

func fractionPart(tokens []token, digits string) string {
	var out strings.Builder
	for _, t := range tokens {
		switch {
		case t.kind != digit:
			out.WriteString(t.shown())
		case digits == "":
			out.WriteString(absent[t.text])
		default:
			out.WriteString(digits[:1])
			digits = digits[1:]
		}
	}
	return out.String()
}
