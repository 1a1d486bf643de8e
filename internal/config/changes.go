package config

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// Changes lists what differs between two configurations, in phrases such as "providers.box
// was added". Only numbers, durations and switches are given with their values: text may be secret.
func Changes(from, to Config) []string {
	var changes []string
	compare(&changes, "", reflect.ValueOf(from), reflect.ValueOf(to))
	return changes
}

// entry is an item of a list that is known by its name, wherever it stands.
type entry interface{ entryName() string }

func (p Provider) entryName() string { return string(p.Name) }
func (p Profile) entryName() string  { return string(p.Name) }
func (w Webhook) entryName() string  { return string(w.name()) }

func compare(changes *[]string, key string, from, to reflect.Value) {
	note := func(what string) { *changes = append(*changes, strings.TrimPrefix(key, ".")+what) }
	switch {
	case !from.IsValid():
		note(" was added")
	case !to.IsValid():
		note(" was removed")
	case reflect.DeepEqual(from.Interface(), to.Interface()):
	case hasParts(from.Type()):
		before, after := partsOf(from), partsOf(to)
		names := slices.Concat(slices.Collect(maps.Keys(before)), slices.Collect(maps.Keys(after)))
		for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
			compare(changes, key+"."+name, before[name], after[name])
		}
	case shown(from) != "":
		note(": " + shown(from) + " to " + shown(to))
	default:
		note(" changed")
	}
}

func hasParts(t reflect.Type) bool {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t.Kind() == reflect.Struct || t.Kind() == reflect.Map || t.Kind() == reflect.Slice && t.Elem().Implements(reflect.TypeFor[entry]())
}

func partsOf(v reflect.Value) map[string]reflect.Value {
	parts := map[string]reflect.Value{}
	if v.Kind() == reflect.Pointer && v.IsNil() {
		v = reflect.New(v.Type().Elem())
	}
	switch v = reflect.Indirect(v); v.Kind() {
	case reflect.Struct:
		for name, field := range keysOf(v.Type()) {
			parts[name] = v.FieldByIndex(field.Index)
		}
	case reflect.Map:
		for name, value := range v.Seq2() {
			parts[name.String()] = value
		}
	default:
		for _, item := range v.Seq2() {
			parts[item.Interface().(entry).entryName()] = item
		}
	}
	return parts
}

// shown is empty for a kind of value that is never shown.
func shown(v reflect.Value) string {
	if v.Kind() == reflect.Pointer && v.IsNil() {
		if shown(reflect.Zero(v.Type().Elem())) == "" {
			return ""
		}
		return "the default"
	}
	switch value := reflect.Indirect(v).Interface().(type) {
	case Duration:
		return time.Duration(value).String()
	case Size:
		return humanize.IBytes(uint64(value)) //nolint:gosec // It is not negative.
	case bool, int, float64:
		return fmt.Sprint(value)
	}
	return ""
}
