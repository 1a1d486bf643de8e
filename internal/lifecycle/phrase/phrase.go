package phrase

import (
	"strings"
	"time"
)

// Duration writes a duration as the configuration would: "15m", not "15m0s".
func Duration(d time.Duration) string {
	text := d.String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}

// Time writes a time inside a stored sentence, where it cannot be relative.
func Time(t time.Time) string { return t.UTC().Format("2 Jan 2006 15:04 UTC") }

// LowerFirst lowers a sentence's first letter, if that is ASCII, so that it can go inside another.
func LowerFirst(sentence string) string {
	if sentence == "" || sentence[0] < 'A' || sentence[0] > 'Z' {
		return sentence
	}
	return string(sentence[0]+'a'-'A') + sentence[1:]
}
