package fleet

import (
	"maps"
	"net/url"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// Redacted stands where a name or a text was erased.
const Redacted = "[erased]"

// minName keeps a user named "a" from taking that word out of every reason.
const minName = 3

// Names are the users whose names an erasure looks for in text. Case does not matter.
type Names struct {
	users map[string]bool
	// spellings are in lower case. Their lengths are in bytes, the longest first.
	spellings map[string]spelling
	lengths   []int
}

// spelling says what a text is taken for when it matches.
type spelling int

const (
	aName spelling = iota + 1
	aShortName
	anotherUser
)

// NewNames takes the users to look for, and others whose names hold one of those, as "Dana Lee" holds "dana".
func NewNames(users, others []string) Names {
	n := Names{users: map[string]bool{}, spellings: map[string]spelling{}}
	for _, other := range others {
		n.spell(foldName(other), anotherUser)
	}
	for _, user := range users {
		name := foldName(user)
		if name == "" || name == Redacted {
			continue
		}
		n.users[name] = true
		if utf8.RuneCountInString(name) < minName {
			n.spell(name, aShortName)
		} else {
			n.spell(name, aName)
		}
	}
	slices.SortFunc(n.lengths, func(a, b int) int { return b - a })
	return n
}

// spell adds a name with its accents composed and apart, and as a query string has it.
func (n *Names) spell(name string, as spelling) {
	texts := []string{name, norm.NFD.String(name), strings.ToLower(url.QueryEscape(name))}
	for _, text := range texts {
		n.spellings[text] = as
		if text != "" && !slices.Contains(n.lengths, len(text)) {
			n.lengths = append(n.lengths, len(text))
		}
	}
}

// foldRune goes through upper case, where both Greek sigmas are one letter.
func foldRune(r rune) rune { return unicode.ToLower(unicode.ToUpper(r)) }

func foldName(name string) string {
	return strings.Map(foldRune, norm.NFC.String(strings.TrimSpace(name)))
}

// SameUser reports whether two names are one user's.
func SameUser(a, b string) bool { return foldName(a) == foldName(b) }

// All returns the names in lower case.
func (n Names) All() []string { return slices.Sorted(maps.Keys(n.users)) }

// Has reports whether a user is one of them.
func (n Names) Has(user string) bool { return n.users[foldName(user)] }

// Matches count the places where a text has one of the [Names].
type Matches struct {
	// Whole ones are the name and nothing else. Unsure ones may be someone else's name, or a word.
	Whole, Unsure int
}

// Redact replaces each whole name with [Redacted], and leaves the unsure ones.
func (n Names) Redact(text string) (string, Matches) {
	var (
		out    strings.Builder
		found  Matches
		copied int
	)
	folded, offsets := foldText(text)
	for at := 0; at < len(folded); {
		end, matches := n.matchAt(folded, at)
		found.Whole += matches.Whole
		found.Unsure += matches.Unsure
		if matches.Whole > 0 {
			out.WriteString(text[copied:offsets[at]])
			out.WriteString(Redacted)
			copied = offsets[end]
		}
		at = end
	}
	out.WriteString(text[copied:])
	return out.String(), found
}

// Count returns how many whole names a text has.
func (n Names) Count(text string) int {
	_, found := n.Redact(text)
	return found.Whole
}

// foldText also returns where each byte of the folded text, and its end, lie in the original.
func foldText(text string) (string, []int) {
	folded := make([]byte, 0, len(text))
	offsets := make([]int, 0, len(text)+1)
	for at, r := range text {
		folded = utf8.AppendRune(folded, foldRune(r))
		for len(offsets) < len(folded) {
			offsets = append(offsets, at)
		}
	}
	return string(folded), append(offsets, len(text))
}

// matchAt judges the longest name that begins at an offset, and returns the offset to go on from.
func (n Names) matchAt(text string, at int) (end int, _ Matches) {
	if strings.HasPrefix(text[at:], Redacted) {
		return at + len(Redacted), Matches{}
	}
	for _, length := range n.lengths {
		end = at + length
		if end > len(text) || n.spellings[text[at:end]] == 0 {
			continue
		}
		name := text[at:end]
		bond := max(bondBefore(text[:at], name), bondAfter(name, text[end:]))
		switch as := n.spellings[name]; {
		case as == aName && bond == apart:
			return end, Matches{Whole: 1}
		case as == aName && bond == joined, bond == apart:
			return end, Matches{Unsure: 1}
		}
	}
	_, size := utf8.DecodeRuneInString(text[at:])
	return at + size, Matches{}
}

// bond is how closely a name is tied to the text beside it.
type bond int

const (
	apart bond = iota
	// joined may be a longer name or address, as "j.lee" and "lee2" are to "lee".
	joined
	// inWord is another word, as "sleep" is.
	inWord
)

// joiners tie the parts of a name or an address together, if a letter or a digit follows them.
const joiners = "._-+@%"

func bondBefore(before, name string) bond {
	// An apostrophe joins only here: "o'lee" is another name, and "lee's" is not.
	beyond := strings.TrimRight(before, joiners+"'’")
	neighbour, _ := utf8.DecodeLastRuneInString(beyond)
	edge, _ := utf8.DecodeRuneInString(name)
	return bondOf(edge, neighbour, beyond == before)
}

func bondAfter(name, after string) bond {
	beyond := strings.TrimLeft(after, joiners)
	neighbour, _ := utf8.DecodeRuneInString(beyond)
	edge, _ := utf8.DecodeLastRuneInString(name)
	return bondOf(edge, neighbour, beyond == after)
}

// unspaced scripts put no space after a name, so nothing shows where one of their own ends.
var unspaced = []*unicode.RangeTable{
	unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul,
	unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar,
}

// bondOf takes the name's outermost character, and the nearest one beside it that is no joiner.
func bondOf(edge, neighbour rune, touching bool) bond {
	switch {
	case !unicode.In(neighbour, unicode.Letter, unicode.Number, unicode.Mark):
		return apart
	case unicode.In(neighbour, unspaced...) && !unicode.In(edge, unspaced...):
		return apart
	case touching && unicode.IsLetter(edge) && !unicode.IsNumber(neighbour) && !unicode.In(edge, unspaced...):
		return inWord
	case touching && unicode.IsNumber(edge) && unicode.IsNumber(neighbour):
		return inWord
	}
	return joined
}
