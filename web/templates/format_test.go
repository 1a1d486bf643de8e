package templates

import (
	"testing"
	"time"
)

func TestFormats(t *testing.T) {
	now := time.Now()
	for _, c := range []struct{ got, want string }{
		{relative(now.Add(-44*time.Second), now), "just now"},
		{relative(now.Add(-59*time.Minute-50*time.Second), now), "1 h ago"},
		{relative(now.Add(-400*day), now), "1 y ago"},
		{relative(now.Add(time.Millisecond), now), "in 1 s"},
		{relative(now.Add(7*day-time.Minute), now), "in 7 d"},
		{period(90 * time.Minute), "90 min"},
		{period(168 * time.Hour), "7 d"},
		{Took(1500 * time.Millisecond), "1.5 s"},
		{Took(61 * time.Minute), "1 h 1 min"},
		{money(0), "$0.00"},
		{money(0.0125), "$0.0125"},
		{monthly(2), "$1,460"},
	} {
		if c.got != c.want {
			t.Errorf("got %q, want %q", c.got, c.want)
		}
	}
}
