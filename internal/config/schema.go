package config

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A checker compares a document with the Go type that it will be decoded into,
// and expands its variables. The decoder's own errors name Go types instead of
// keys, and quote values that may be secret.
type checker struct {
	// expanded keeps an anchor that is used twice from being expanded twice.
	expanded map[*yaml.Node]bool
	// variables are those that have been expanded, with their values.
	variables map[string]string
	problems  []error
}

func (c *checker) refuse(node *yaml.Node, key, format string, args ...any) {
	if key != "" {
		key += ": "
	}
	c.problems = append(c.problems, fmt.Errorf("line %d: %s%s", node.Line, key, fmt.Sprintf(format, args...)))
}

func (c *checker) check(node *yaml.Node, key string, want reflect.Type) {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	if want.Kind() == reflect.Pointer {
		want = want.Elem()
	}
	switch kind := want.Kind(); {
	case node.ShortTag() == "!!null":
		// A block may be left with nothing under it, but a missing value is a mistake.
		if kind != reflect.Struct && kind != reflect.Map {
			c.refuse(node, key, "is empty; give it a value, or remove the key")
		}
	case reflect.PointerTo(want).Implements(reflect.TypeFor[yaml.Unmarshaler]()):
		c.checkScalar(node, key, want)
	case kind == reflect.Struct || kind == reflect.Map:
		c.checkMapping(node, key, want)
	case kind != reflect.Slice:
		c.checkScalar(node, key, want)
	case node.Kind != yaml.SequenceNode:
		c.refuse(node, key, "must be a list, such as [a, b]")
	default:
		for i, item := range node.Content {
			child := fmt.Sprintf("%s[%d]", key, i)
			if item.ShortTag() == "!!null" {
				c.refuse(item, child, "is empty")
				continue
			}
			c.check(item, child, want.Elem())
		}
	}
}

func (c *checker) checkMapping(node *yaml.Node, key string, want reflect.Type) {
	if node.Kind != yaml.MappingNode {
		c.refuse(node, key, "must hold lines of the form key: value")
		return
	}
	for pair := range slices.Chunk(node.Content, 2) {
		name, value := pair[0], pair[1]
		child := strings.TrimPrefix(key+"."+name.Value, ".")
		switch {
		case name.ShortTag() == "!!merge" && value.Kind == yaml.SequenceNode:
			c.check(value, key, reflect.SliceOf(want))
		case name.ShortTag() == "!!merge":
			c.check(value, key, want)
		case want.Kind() == reflect.Map:
			c.check(value, child, want.Elem())
		default:
			keys := keysOf(want)
			if field, known := keys[name.Value]; known {
				c.check(value, child, field.Type)
			} else {
				c.refuse(name, key, "unknown key %q; the keys here are %s", name.Value, strings.Join(slices.Sorted(maps.Keys(keys)), ", "))
			}
		}
	}
}

// keysOf returns a struct's fields by their keys, with those of embedded structs.
func keysOf(t reflect.Type) map[string]reflect.StructField {
	keys := map[string]reflect.StructField{}
	for _, field := range reflect.VisibleFields(t) {
		if !field.Anonymous && field.IsExported() {
			keys[field.Tag.Get("yaml")] = field
		}
	}
	return keys
}

var expected = map[reflect.Kind]string{
	reflect.Bool:    "true or false",
	reflect.Int:     "a whole number",
	reflect.Float64: "a number, such as 0.25",
	reflect.String:  "text",
}

func (c *checker) checkScalar(node *yaml.Node, key string, want reflect.Type) {
	if node.Kind != yaml.ScalarNode {
		c.refuse(node, key, "must be a single value")
		return
	}
	if !c.expand(node, key) {
		return
	}
	// The key decides the type, not the quotes, which a variable often needs.
	node.Tag, node.Style = "", 0
	if want.Kind() == reflect.String {
		node.Tag = "!!str"
	}
	if node.ShortTag() == "!!null" {
		c.refuse(node, key, "is empty")
		return
	}
	err := node.Decode(reflect.New(want).Interface())
	// The decoder would round 1.5 down without a word.
	if _, mistyped := errors.AsType[*yaml.TypeError](err); mistyped || want.Kind() == reflect.Int && node.ShortTag() == "!!float" {
		c.refuse(node, key, "must be %s, not %q", expected[want.Kind()], node.Value)
	} else if err != nil {
		c.refuse(node, key, "%v", err)
	}
}

var variable = regexp.MustCompile(`\$\$\{|\$\{[^}]*\}?`)

// expand replaces ${NAME} in a value that is already parsed, so that nothing
// in a variable is read as YAML. "$${" stands for "${".
func (c *checker) expand(node *yaml.Node, key string) (ok bool) {
	if c.expanded[node] || !variable.MatchString(node.Value) {
		return true
	}
	c.expanded[node], ok = true, true
	node.Value = variable.ReplaceAllStringFunc(node.Value, func(ref string) string {
		if ref == "$${" {
			return "${"
		}
		name, closed := strings.CutSuffix(ref[2:], "}")
		value, set := os.LookupEnv(name)
		switch {
		case !closed:
			c.refuse(node, key, "a ${ is never closed; write $${ for the characters themselves")
		case !set:
			c.refuse(node, key, "the environment variable %s is not set", name)
		default:
			c.variables[name] = value
			return value
		}
		ok = false
		return ""
	})
	return ok
}
