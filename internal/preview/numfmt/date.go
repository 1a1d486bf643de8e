package numfmt

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
)

const (
	secondsInDay = 86400
	// lastDay is 31 December 9999, and daysTo1904 the gap between the date systems.
	lastDay    = 2958465
	daysTo1904 = 1462
)

// moment is a serial number taken apart.
type moment struct {
	year, month, day, weekday int
	// seconds count from the serial number 0, and subsecond holds three digits.
	seconds   int64
	subsecond string
}

func momentOf(v float64, places int, date1904 bool) (m moment, ok bool) {
	if v < 0 || v > lastDay+1 {
		return m, false
	}
	scale := int64(math.Pow10(places))
	days, rest := math.Modf(v)
	ticks := int64(days)*secondsInDay*scale + int64(math.Round(rest*secondsInDay*float64(scale)))
	m.seconds, m.subsecond = ticks/scale, fmt.Sprintf("%03d", ticks%scale*1000/scale)
	day := int(m.seconds / secondsInDay)
	if date1904 {
		day += daysTo1904
	}
	// Excel's calendar starts on 0 January 1900, and has a 29 February in that year.
	switch m.weekday = (day + 6) % 7; {
	case day <= 31:
		m.year, m.month, m.day = 1900, 1, day
	case day <= 60:
		m.year, m.month, m.day = 1900, 2, day-31
	default:
		date := time.Date(1899, time.December, 30+day, 0, 0, 0, 0, time.UTC)
		m.year, m.month, m.day = date.Year(), int(date.Month()), date.Day()
	}
	return m, day <= lastDay
}

func (s *section) date(v float64, date1904 bool) (string, bool) {
	places := count(s.tokens, digit)
	if places > 3 || s.has(general, percent, exponent) {
		return "", false
	}
	if !s.has(elapsed) && !slices.ContainsFunc(s.tokens, token.isClock) {
		v = math.Floor(v) // With no time shown, 23:59:59.9 does not round into the next day.
	}
	m, ok := momentOf(v, places, date1904)
	if !ok {
		return "", false
	}
	var out strings.Builder
	for i, t := range s.tokens {
		part := t.shown()
		switch t.kind {
		case digit:
			ok = t.text == "0" && i > 0 && (s.tokens[i-1].kind == point || s.tokens[i-1].kind == digit)
			part, m.subsecond = m.subsecond[:1], m.subsecond[1:]
		case elapsed:
			part = fmt.Sprintf("%0*d", len(t.text), m.seconds/secondsIn[t.text[0]])
		case meridiem:
			part, ok = s.meridiem(t.text, m)
		case datePart:
			if t.isClock() || s.isMinutes(i) {
				part, ok = s.clock(t.text, m)
			} else {
				part, ok = s.calendar(t.text, m)
			}
		}
		if out.WriteString(part); !ok {
			return "", false
		}
	}
	return out.String(), true
}

var secondsIn = map[byte]int64{'h': 3600, 'm': 60, 's': 1}

func (t token) isClock() bool {
	return t.kind == meridiem || t.kind == datePart && (t.text[0] == 'h' || t.text[0] == 's')
}

// isMinutes tells minutes from months: they follow hours, or come before seconds.
func (s *section) isMinutes(at int) bool {
	neighbour := func(step int) byte {
		for i := at + step; 0 <= i && i < len(s.tokens); i += step {
			if t := s.tokens[i]; t.kind == datePart || t.kind == elapsed {
				return t.text[0]
			}
		}
		return 0
	}
	code := s.tokens[at].text
	return (code == "m" || code == "mm") && (neighbour(-1) == 'h' || neighbour(1) == 's' || neighbour(-1) == 's' && neighbour(1) == 0)
}

func (s *section) clock(code string, m moment) (string, bool) {
	n := m.seconds % secondsInDay / secondsIn[code[0]] % 60
	if code[0] == 'h' && s.has(meridiem) {
		n = (n+11)%12 + 1
	}
	return fmt.Sprintf("%0*d", len(code), n), len(code) <= 2
}

func (s *section) english() bool { return s.language == "" || s.language == "en" }

func (s *section) meridiem(code string, m moment) (string, bool) {
	if len(code) == len("AM/PM") {
		code = "AM/PM"
	}
	morning, afternoon, _ := strings.Cut(code, "/")
	known := s.english() || morning == "上午"
	if m.seconds%secondsInDay < secondsInDay/2 {
		return morning, known
	}
	return afternoon, known
}

func (s *section) calendar(code string, m moment) (string, bool) {
	month, weekday := time.Month(m.month).String(), time.Weekday(m.weekday).String()
	switch code {
	case "y", "yy":
		return fmt.Sprintf("%02d", m.year%100), true
	case "yyy", "yyyy":
		return fmt.Sprint(m.year), true
	case "m", "mm":
		return fmt.Sprintf("%0*d", len(code), m.month), true
	case "d", "dd":
		return fmt.Sprintf("%0*d", len(code), m.day), true
	case "mmm":
		return month[:3], s.english()
	case "mmmm":
		return month, s.english()
	case "mmmmm":
		return month[:1], s.english()
	case "ddd":
		return weekday[:3], s.english()
	case "dddd":
		return weekday, s.english()
	}
	return s.eastAsian(code, m)
}

// weekdays are by language and code, from Sunday.
var weekdays = map[string]struct{ before, days, after string }{
	"ja aaa": {"", "日月火水木金土", ""}, "ja aaaa": {"", "日月火水木金土", "曜日"},
	"ko aaa": {"", "일월화수목금토", ""}, "ko aaaa": {"", "일월화수목금토", "요일"},
	"zh aaaa": {"星期", "日一二三四五六", ""},
}

// eras are Japan's, the newest first, with their first day and their names for g, gg and ggg.
var eras = []struct {
	start int
	names [3]string
}{
	{2019_05_01, [3]string{"R", "令", "令和"}}, {1989_01_08, [3]string{"H", "平", "平成"}}, {1926_12_25, [3]string{"S", "昭", "昭和"}},
	{1912_07_30, [3]string{"T", "大", "大正"}}, {1868_09_08, [3]string{"M", "明", "明治"}},
}

func (s *section) eastAsian(code string, m moment) (string, bool) {
	if week, ok := weekdays[s.language+" "+code]; ok {
		return week.before + string([]rune(week.days)[m.weekday]) + week.after, true
	}
	for _, era := range eras {
		switch {
		case s.language != "ja" || m.year*10000+m.month*100+m.day < era.start:
		case code == "e" || code == "ee":
			return fmt.Sprintf("%0*d", len(code), m.year-era.start/10000+1), true
		case code[0] == 'g' && len(code) <= 3:
			return era.names[len(code)-1], true
		}
	}
	return "", false
}
