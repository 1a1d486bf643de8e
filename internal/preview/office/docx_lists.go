package office

import (
	"fmt"
	"regexp"
	"strconv"

	"github.com/sandboard/sandboard/internal/preview/ooxml"
)

// lists number paragraphs. The file holds only the rules, and people cite the numbers.
type lists struct {
	byID map[string]*list
}

type list struct {
	levels [maxLevel + 1]*listLevel
	// restarts are used up by the list's first item of that level.
	restarts [maxLevel + 1]*int
	// counters are shared by the lists of one definition, which go on from each other.
	*counters
}

type counters struct {
	number  [maxLevel + 1]int
	started [maxLevel + 1]bool
}

type listLevel struct {
	start                  int
	format, pattern, style string
	// legal shows every level as a number. continues keeps counting after a higher item.
	legal, continues bool
}

func readLists(pkg *ooxml.Package, name string) (lists, error) {
	all, definitions := lists{map[string]*list{}}, map[string]*list{}
	return all, eachTree(pkg, name, func(node ooxml.Node) {
		switch base := definitions[node.Child("abstractNumId").Attr("val")]; {
		case node.Name == "abstractNum" && len(definitions) < maxDefinitions:
			l := &list{counters: &counters{}}
			l.define(node)
			definitions[node.Attr("abstractNumId")] = l
		case node.Name == "num" && base != nil && len(all.byID) < maxDefinitions:
			l := *base
			l.define(node)
			all.byID[node.Attr("numId")] = &l
		}
	})
}

func (l *list) define(node ooxml.Node) {
	for lvl := range node.All("lvl") {
		l.levels[clamp(lvl.Number("ilvl"), 0, maxLevel)] = &listLevel{
			start: lvl.Child("start").Number("val"), format: lvl.First("numFmt").Attr("val"),
			pattern: fmt.Sprintf("%.100s", lvl.Child("lvlText").Attr("val")), style: lvl.Child("pStyle").Attr("val"),
			legal: lvl.Child("isLgl").Exists(), continues: lvl.Child("lvlRestart").Attr("val") == "0",
		}
	}
	for override := range node.All("lvlOverride") {
		if start := override.Child("startOverride"); start.Exists() {
			l.restarts[clamp(override.Number("ilvl"), 0, maxLevel)] = new(start.Number("val"))
		}
	}
}

var levelNumber = regexp.MustCompile(`%[1-9]`)

// next counts a paragraph, and gives its label, or "" if it is in no list.
func (all lists) next(style paragraphStyle) (label string, level int) {
	l := all.byID[style.list]
	if l == nil {
		return "", 0
	}
	level, _ = strconv.Atoi(style.level)
	for i, candidate := range l.levels {
		if style.level == "" && candidate != nil && candidate.style == style.id && style.id != "" {
			level = i
		}
	}
	level = clamp(level, 0, maxLevel)
	this := l.levels[level]
	if this == nil {
		return bullet, level
	}
	if l.count(level); this.format == "bullet" {
		return bullet, level
	}
	return levelNumber.ReplaceAllStringFunc(this.pattern, func(mark string) string {
		i := mark[1] - '1'
		if this.legal || l.levels[i] == nil {
			return numeral(l.number[i], "decimal")
		}
		return numeral(l.number[i], l.levels[i].format)
	}), level
}

func (l *list) count(level int) {
	for i, at := range l.levels {
		switch {
		case at == nil:
		case i > level:
			l.started[i] = l.started[i] && at.continues
		case l.restarts[i] != nil:
			l.number[i], l.started[i], l.restarts[i] = *l.restarts[i], true, nil
		case !l.started[i]:
			l.number[i], l.started[i] = at.start, true
		case i == level:
			l.number[i]++
		}
	}
}
