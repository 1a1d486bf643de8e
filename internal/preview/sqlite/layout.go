package sqlite

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sandboard/sandboard/internal/preview/table"
)

// layout says where in a record each column is. The file has that only as the
// text of a CREATE TABLE.
type layout []column

type column struct {
	table.Column
	place int
	// A computed column is a generated one that is not stored.
	computed, isRowID, real bool
	// missing is what a record stands for that ends before the column.
	missing table.Cell
}

// phrase is a word, or a group of phrases in brackets.
type phrase struct {
	word  string
	group []phrase
}

func (p phrase) is(keyword string) bool { return strings.EqualFold(p.word, keyword) }

func (p phrase) isOneOf(keywords string) bool {
	return slices.ContainsFunc(strings.Fields(keywords), p.is)
}

var sqlWord = regexp.MustCompile(`(?s)--[^\n]*|/\*.*?(?:\*/|$)|[xX]?(?:'[^']*')+|(?:"[^"]*")+|(?:` + "`[^`]*`" + `)+|\[[^\]]*\]|` +
	`(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?\w*|[\w$[:^ascii:]]+|\S`)

var errDefinition = errors.New("the definition of this table is damaged")

func phrasesOf(statement string) ([]phrase, error) {
	const deepest = 1000
	stack := [][]phrase{nil}
	for _, word := range sqlWord.FindAllString(statement, -1) {
		switch top := len(stack) - 1; {
		case strings.HasPrefix(word, "--"), strings.HasPrefix(word, "/*"):
		case word == "(" && top == deepest, word == ")" && top == 0:
			return nil, errDefinition
		case word == "(":
			stack = append(stack, nil)
		case word == ")":
			stack[top-1], stack = append(stack[top-1], phrase{"(", stack[top]}), stack[:top]
		default:
			stack[top] = append(stack[top], phrase{word: word})
		}
	}
	return stack[0], nil
}

// items parts a group at its commas.
func items(group []phrase) (all [][]phrase) {
	for len(group) > 0 {
		end := index(group, ",")
		if end < 0 {
			return append(all, group)
		}
		if end > 0 {
			all = append(all, group[:end])
		}
		group = group[end+1:]
	}
	return all
}

func index(phrases []phrase, keyword string) int {
	return slices.IndexFunc(phrases, func(p phrase) bool { return p.is(keyword) })
}

// after gives what follows a keyword, if it is there.
func after(phrases []phrase, keyword string) []phrase {
	if i := index(phrases, keyword); i >= 0 {
		return phrases[i+1:]
	}
	return nil
}

func unquote(word string) string {
	switch quote := word[:1]; {
	case len(word) < 2 || !strings.Contains("'\"`[", quote):
		return word
	case quote == "[":
		return word[1 : len(word)-1]
	default:
		return strings.ReplaceAll(word[1:len(word)-1], quote+quote, quote)
	}
}

func layoutOf(statement string) (layout, error) {
	phrases, err := phrasesOf(statement)
	body := index(phrases, "(")
	if err != nil || body < 0 {
		return nil, errDefinition
	}
	var (
		columns layout
		key     []int
		// For a reason that is history, a column's own PRIMARY KEY DESC is never the rowid.
		descending bool
	)
	for _, item := range items(phrases[body].group) {
		if item[0].isOneOf("CONSTRAINT PRIMARY UNIQUE CHECK FOREIGN") {
			key = append(key, columns.named(after(item, "PRIMARY"))...)
			continue
		}
		if rest := after(item, "PRIMARY"); rest != nil {
			key, descending = append(key, len(columns)), len(rest) > 1 && rest[1].is("DESC")
		}
		if columns = append(columns, columnOf(item)); len(columns) > table.MaxColumns {
			return nil, table.ErrTooWide
		}
	}
	if len(columns) == 0 {
		return nil, errDefinition
	}
	if index(phrases[body:], "WITHOUT") < 0 {
		if len(key) == 1 && !descending {
			columns[key[0]].isRowID = strings.EqualFold(columns[key[0]].Type, "INTEGER")
		}
		key = nil
	}
	columns.place(key)
	return columns, nil
}

// named finds the columns of "KEY (a, b)".
func (l layout) named(phrases []phrase) (key []int) {
	if len(phrases) < 2 {
		return nil
	}
	names := items(phrases[1].group)
	for _, item := range names[:min(len(names), table.MaxColumns)] {
		name := table.Visible(unquote(item[0].word))
		if i := slices.IndexFunc(l, func(c column) bool { return strings.EqualFold(c.Name, name) }); i >= 0 && !slices.Contains(key, i) {
			key = append(key, i)
		}
	}
	return key
}

// place puts the columns of the key first.
func (l layout) place(key []int) {
	next := len(key)
	for i := range l {
		if l[i].place = slices.Index(key, i); l[i].place < 0 && !l[i].computed {
			l[i].place = next
			next++
		}
	}
}

func columnOf(item []phrase) column {
	c, rest := column{Column: table.Column{Name: table.Visible(unquote(item[0].word))}}, item[1:]
	for ; len(rest) > 0 && !rest[0].isOneOf("CONSTRAINT PRIMARY NOT NULL UNIQUE CHECK DEFAULT COLLATE REFERENCES GENERATED AS"); rest = rest[1:] {
		if len(c.Type) > 100 {
			continue
		}
		if rest[0].word == "(" {
			c.Type += spelled(rest[:1])
		} else {
			c.Type = strings.TrimSpace(c.Type + " " + unquote(rest[0].word))
		}
	}
	c.Type = table.Visible(c.Type)
	has := func(parts string) bool {
		return slices.ContainsFunc(strings.Fields(parts), func(part string) bool { return strings.Contains(strings.ToUpper(c.Type), part) })
	}
	c.real = has("REAL FLOA DOUB") && !has("INT CHAR CLOB TEXT BLOB") //nolint:misspell // SQLite goes by these letters.
	c.computed = index(rest, "AS") >= 0 && index(after(rest, "AS"), "STORED") != 1
	c.missing = table.Null
	for i, p := range rest {
		if p.is("DEFAULT") && (i == 0 || !rest[i-1].is("SET")) && i+1 < len(rest) {
			c.missing = c.defaultOf(rest[i+1:])
		}
	}
	return c
}

// defaultOf reads a literal. Anything else is shown as written, and not worked out.
func (c column) defaultOf(phrases []phrase) table.Cell {
	first, word := phrases[0], phrases[0].word
	if first.isOneOf("- +") && len(phrases) > 1 {
		word += phrases[1].word
	}
	whole, notWhole := strconv.ParseInt(word, 10, 64)
	number, notNumber := strconv.ParseFloat(word, 64)
	switch {
	case first.is("NULL"):
		return table.Null
	case first.is("TRUE"):
		return value{class: integer, integer: 1}.cell(c)
	case first.is("FALSE"):
		return value{class: integer}.cell(c)
	case notWhole == nil:
		return value{class: integer, integer: whole}.cell(c)
	case notNumber == nil:
		return table.Float(number, 64)
	case word[0] == '\'' || word[0] == '"':
		return table.String([]byte(unquote(word)))
	}
	written := spelled(phrases[:1])
	return table.Cell{Remark: "default " + table.Visible(written[:min(len(written), 100)])}
}

func spelled(phrases []phrase) string {
	var out strings.Builder
	for _, p := range phrases {
		if out.WriteString(p.word); p.word == "(" {
			out.WriteString(spelled(p.group) + ")")
		}
	}
	return out.String()
}
