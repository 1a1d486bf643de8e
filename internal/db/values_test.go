package db

import (
	"strings"
	"testing"
	"unicode/utf8"
)

func FuzzEscapeKeepsEveryByte(f *testing.F) {
	for _, seed := range []string{"", "plain 报告", "\x00", "\xff\xc3", "\uFFFD", "\U0010FE00", "\U0010FEFF\U0010FF00", "\xf4\x8f\xb8"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, s string) {
		stored := escape(s)
		if !utf8.ValidString(stored) || strings.ContainsRune(stored, 0) || unescape(stored) != s {
			t.Errorf("%q is stored as %q, and read as %q", s, stored, unescape(stored))
		}
	})
}
