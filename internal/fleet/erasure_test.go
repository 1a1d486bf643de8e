package fleet

import "testing"

func TestOnlyAnErasedSessionLeavesAnExportsQuery(t *testing.T) {
	mentions := Mentions{Erased: map[SessionID][]Tenant{"looks": {"acme"}}}
	for query, want := range map[string]string{
		"action=looks&session=looks":  "action=looks&session=[erased]",
		"session=+acme%2Flooks":       "session=[erased]",
		"session=looks&tenant=acme":   "session=[erased]&tenant=acme",
		"session=looks&tenant=globex": "session=looks&tenant=globex",
		"session=globex%2Flooks":      "session=globex%2Flooks",
		"session=looks-2":             "session=looks-2",
	} {
		if got := mentions.RedactQuery(query); got != want {
			t.Errorf("%s became %s, want %s", query, got, want)
		}
	}
}
