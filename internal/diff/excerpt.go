package diff

import (
	"slices"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"
)

const (
	// LongLine is the most bytes that are shown of one line.
	LongLine = 1000
	// around is how many unchanged bytes are shown on each side of a change in a long line.
	around = 60
	// changedBytes is the most that is shown of one change, so that it leaves room for the next.
	changedBytes = 300
	// nearby is how far from its place a long line's other version is looked for.
	nearby = 20
)

// Piece is a stretch of a long line. It has either Text, or the number of bytes that are Skipped.
type Piece struct {
	Text    string
	Skipped int
	// Changed means that it differs from the line's other version, or that some of what is skipped does.
	Changed bool
}

// span is a range of a line's bytes. An empty one is where the other version has more.
type span struct{ from, to int }

// withExcerpts returns the first lines of a hunk, with an excerpt for each that is long.
func (h Hunk) withExcerpts(lines int) Hunk {
	shown := slices.Clone(h[:min(len(h), lines)])
	for start := 0; start < len(shown); {
		var removed, added []string
		end := start
		for ; end < len(h) && h[end].changed(); end++ {
			if h[end].After == 0 {
				removed = append(removed, h[end].Text)
			} else {
				added = append(added, h[end].Text)
			}
		}
		end = max(end, start+1)
		var removedSoFar, addedSoFar int
		for i := start; i < min(end, len(shown)); i++ {
			if line := &shown[i]; line.After == 0 {
				line.Excerpt = excerpt(line.Text, added, removedSoFar)
				removedSoFar++
			} else {
				line.Excerpt = excerpt(line.Text, removed, addedSoFar)
				addedSoFar++
			}
		}
		start = end
	}
	return shown
}

func (l Line) changed() bool { return l.Before == 0 || l.After == 0 }

// excerpt picks the parts of a long line that differ from the likest of the lines on the other side.
func excerpt(text string, others []string, place int) []Piece {
	if len(text) <= LongLine {
		return nil
	}
	var changes []span
	if other, found := likest(text, others, place); found {
		changes = differences(text, other)
	}
	if len(changes) == 0 {
		end := runeStart(text, LongLine)
		return []Piece{{Text: text[:end]}, {Skipped: len(text) - end}}
	}
	var pieces []Piece
	at, room := 0, LongLine
	show := func(end int, changed bool) {
		if end = runeStart(text, end); end > at {
			pieces = append(pieces, Piece{Text: text[at:end], Changed: changed})
			room -= end - at
			at = end
		}
	}
	skip := func(end int, changed bool) {
		if end = runeStart(text, end); end > at {
			pieces = append(pieces, Piece{Skipped: end - at, Changed: changed})
			at = end
		}
	}
	for i, change := range changes {
		if room <= 0 {
			skip(len(text), true)
			break
		}
		skip(change.from-around, false)
		show(change.from, false)
		show(min(change.to, change.from+changedBytes), true)
		skip(change.to, true)
		next := len(text)
		if i+1 < len(changes) {
			next = changes[i+1].from
		}
		show(min(change.to+around, next), false)
	}
	skip(len(text), false)
	return pieces
}

// likest returns the line near a place that shares the most with text, at its two ends.
func likest(text string, others []string, place int) (best string, found bool) {
	place = min(place, len(others)-1)
	most := -1
	for i := max(place-nearby, 0); i < min(place+nearby+1, len(others)); i++ {
		prefix, suffix := sharedEnds(text, others[i])
		if shared := prefix + suffix; shared > most || shared == most && i == place {
			best, most = others[i], shared
		}
	}
	return best, most >= 0
}

// sharedEnds counts the bytes of the whole characters that both texts begin with, and end with.
func sharedEnds(a, b string) (prefix, suffix int) {
	limit := min(len(a), len(b))
	for prefix < limit && a[prefix] == b[prefix] {
		prefix++
	}
	prefix = runeStart(a, prefix)
	for suffix < limit-prefix && a[len(a)-1-suffix] == b[len(b)-1-suffix] {
		suffix++
	}
	for suffix > 0 && !utf8.RuneStart(a[len(a)-suffix]) {
		suffix--
	}
	return prefix, suffix
}

// differences returns the places where text differs from other. Those that nearly touch are one.
func differences(text, other string) (spans []span) {
	const apart = 4
	prefix, suffix := sharedEnds(text, other)
	for _, edit := range udiff.Strings(text[prefix:len(text)-suffix], other[prefix:len(other)-suffix]) {
		from, to := prefix+edit.Start, prefix+edit.End
		if last := len(spans) - 1; last >= 0 && from-spans[last].to < apart {
			spans[last].to = to
		} else {
			spans = append(spans, span{from, to})
		}
	}
	return spans
}

// runeStart moves an offset back to the start of its character, and into the text.
func runeStart(text string, at int) int {
	at = min(max(at, 0), len(text))
	for at > 0 && at < len(text) && !utf8.RuneStart(text[at]) {
		at--
	}
	return at
}
