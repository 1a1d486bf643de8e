package fleet

import (
	"cmp"
	"fmt"
	"testing"
)

func TestOnlyAWholeNameIsReplaced(t *testing.T) {
	users := []string{"Lee@Example.com", "dana", "jo", "José", "王小明", "4711", "erased"}
	names := NewNames(users, []string{"Dana Smith"})
	for _, c := range []struct {
		text, want string
		unsure     int
	}{
		{"lee@example.com about j.lee@example.com", "[erased] about j.lee@example.com", 1},
		{"<LEE@example.com>, lee@example.com.", "<[erased]>, [erased].", 0},
		{"dana dana dana", "[erased] [erased] [erased]", 0},
		{"dana's, 'dana' and _dana_", "[erased]'s, '[erased]' and _[erased]_", 0},
		{"actor=lee%40example.com&x=dana%40corp.com", "actor=[erased]&x=dana%40corp.com", 1},
		{"请删除lee@example.com的数据", "请删除[erased]的数据", 0},
		{"İİ \xff JOSE\u0301 josé", "İİ \xff [erased] [erased]", 0},
		{"王小明，请删除王小明的", "[erased]，请删除王小明的", 1},
		{"Dana Smith asked dana", "Dana Smith asked [erased]", 1},
		{"4711, 147110", "[erased], 147110", 0},
		{text: "lee@example.com.au x+lee@example.com o'lee@example.com", unsure: 3},
		{text: "dana@corp.com mary-dana dana_2 dana2 dana.txt", unsure: 5},
		{text: "jo has a job", unsure: 1},
		{text: "ashlee@example.com danae bandana [erased]"},
	} {
		got, found := names.Redact(c.text)
		if want := cmp.Or(c.want, c.text); got != want || found.Unsure != c.unsure {
			t.Errorf("%q became %q with %d unsure, want %q with %d", c.text, got, found.Unsure, want, c.unsure)
		}
	}
}

func TestOnlyAnErasedSessionLeavesAnExportsQuery(t *testing.T) {
	ids := ErasedIDs{"looks": {"acme"}}
	for query, want := range map[string]string{
		"action=looks&session=looks":  "action=looks&session=[erased]",
		"session=+acme%2Flooks":       "session=[erased]",
		"session=looks&tenant=acme":   "session=[erased]&tenant=acme",
		"session=looks&tenant=globex": "session=looks&tenant=globex",
		"session=globex%2Flooks":      "session=globex%2Flooks",
		"session=looks-2":             "session=looks-2",
	} {
		if got := ids.RedactQuery(query, Reach{Shared: true}); got != want {
			t.Errorf("%s became %s, want %s", query, got, want)
		}
	}
	if got := ids.RedactQuery("session=looks", Reach{Tenants: []Tenant{"acme"}}); got != "session=looks" {
		t.Errorf("one tenant's admin changed a query that may be another's, to %s", got)
	}
}

func TestManyMentionsAreAllCountedInFewLines(t *testing.T) {
	var all Mentions
	for i := range 1000 {
		all.Add(Mention{Place: "audit", Tenant: "acme", Session: SessionID(fmt.Sprint(i)), Fate: FateUnsure, Count: 2})
	}
	if len(all) != maxNamedMentions+1 || all.Count() != 2000 {
		t.Errorf("%d lines count %d", len(all), all.Count())
	}
}
