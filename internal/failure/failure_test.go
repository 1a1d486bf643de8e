package failure_test

import (
	"encoding/json"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/sandboard/sandboard/internal/failure"
)

// sample is what a real program printed as it failed. Its cause is model-labelled, and empty for a silent exit.
type sample struct{ Cause, Command, Stdout, Stderr string }

func (s sample) text() string { return failure.OfOutput([]byte(s.Stdout), []byte(s.Stderr)) }

func samples(t *testing.T, name string) (all []sample) {
	t.Helper()
	lines, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(lines)) {
		var s sample
		if err := json.Unmarshal([]byte(line), &s); err != nil {
			t.Fatal(err)
		}
		all = append(all, s)
	}
	return all
}

// misgrouped returns the causes that are not exactly one group, with their texts.
func misgrouped(all []sample) (wrong map[string][]string, causes int) {
	wrong = map[string][]string{}
	texts := map[string][]string{}
	said := make([]string, len(all))
	for i, s := range all {
		said[i] = s.text()
		texts[s.Cause] = append(texts[s.Cause], said[i])
	}
	for i, a := range all {
		for j, b := range all {
			if (a.Cause == b.Cause) != (said[i] == said[j]) || (a.Cause == "") != (said[i] == "") {
				wrong[a.Cause] = texts[a.Cause]
			}
		}
	}
	return wrong, len(texts)
}

func TestRealOutputIsGroupedByItsCause(t *testing.T) {
	wrong, _ := misgrouped(samples(t, "tuned.jsonl"))
	for cause, texts := range wrong {
		t.Errorf("%s: %q", cause, texts)
	}
}

// These samples were made after the rules. The manual has the figure of their first run, which no change may lower.
func TestOutputThatTheRulesWereNotBuiltOn(t *testing.T) {
	wrong, causes := misgrouped(samples(t, "unseen.jsonl"))
	t.Logf("%d of %d causes are exactly one group. The others: %q", causes-len(wrong), causes, wrong)
	if causes-len(wrong) < 36 {
		t.Error("that is fewer than the manual says")
	}
}

func TestWhatAGroupIsCalled(t *testing.T) {
	for printed, want := range map[string]string{
		"ModuleNotFoundError: No module named 'seaborn'":                  "ModuleNotFoundError: No module named 'seaborn'",
		"\x1b[31mError: Cannot find module '@scope/pkg'\x1b[0m\r\n":       "Error: Cannot find module '@scope/pkg'",
		"sh: 1: python3.12: not found":                                    "python3.12: command not found",
		"urllib.error.HTTPError: HTTP Error 403: Forbidden":               "urllib.error.HTTPError: HTTP Error 403: Forbidden",
		"fatal: cannot fetch https://ana:pw@git.example.com/ana/x.git":    "fatal: cannot fetch https://git.example.com",
		"ValueError: no user ana@example.com in row 17 of /w/people.csv":  "ValueError: no user … in row N of …",
		"RuntimeError: job 3f2b8c1e-0a4d-4e55-9c1b-7d2f0e6a9b31 has gone": "RuntimeError: job … has gone",
		"AttributeError: 'NoneType' object has no attribute 'split'":      "AttributeError: 'NoneType' object has no attribute 'split'",
		"Error: the key ************** is wrong":                          "Error: the key … is wrong",
	} {
		if got := failure.OfOutput(nil, []byte(printed)); got != want {
			t.Errorf("%q is called %q, want %q", printed, got, want)
		}
	}
}

func TestACellAndAScriptShareAGroup(t *testing.T) {
	script := failure.OfOutput(nil, []byte("Traceback (most recent call last):\n  File \"a.py\", line 1\nKeyError: 'amount'\n"))
	if cell := failure.OfException("KeyError", "'amount'\nmore"); cell != script {
		t.Errorf("%q and %q", cell, script)
	}
}

func TestAnyOutputGivesOneShortLine(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	parts := []string{"Error: ", "'", "\"", "\x1b[", "\x00", "\xff", "\n", "\r", " ", "/", "12", "\u202e", "中", strings.Repeat("word ", 300)}
	for range 200 {
		var printed []byte
		for range random.IntN(40) {
			printed = append(printed, parts[random.IntN(len(parts))]...)
		}
		text := failure.OfOutput(printed, printed)
		if !utf8.ValidString(text) || utf8.RuneCountInString(text) > failure.MaxText || strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
			t.Fatalf("%q is called %q", printed, text)
		}
	}
}
