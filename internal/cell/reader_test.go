package cell_test

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/sandboard/sandboard/internal/cell"
	"github.com/sandboard/sandboard/internal/process"
)

func TestAnOutcomeIsTheSameHoweverItsStreamsAreCut(t *testing.T) {
	streams := [process.Streams]string{
		process.Stdout: "é日本\n",
		process.Results: `{"type":"result","bundle":{"text/plain":"'é'","x/other":1}}` + "\nnot JSON\n" +
			`{"type":"error","name":"E","value":"v","traceback":"t"}` + "\n",
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		var outcome cell.Outcome
		var offset int64
		for left := streams; left != [process.Streams]string{}; {
			stream := process.Stream(random.UintN(uint(process.Streams)))
			size := random.IntN(len(left[stream]) + 1)
			if err := outcome.Add(process.Chunk{Offset: offset, Stream: stream, Data: []byte(left[stream][:size])}); err != nil {
				t.Fatal(err)
			}
			left[stream] = left[stream][size:]
			offset += int64(size)
		}
		if string(outcome.Stdout) != streams[process.Stdout] || len(outcome.Results) != 1 || !outcome.Truncated {
			t.Fatalf("got %+v", outcome)
		}
		if result := outcome.Results[0]; *result.Text != "é" || string(result.Extra["x/other"]) != "1" || outcome.Error.Name != "E" {
			t.Fatalf("got %+v and %+v", result, outcome.Error)
		}
	}
}

// A sandbox can send any facts at all about a figure.
func TestAnyFigureGivesAResult(t *testing.T) {
	kinds := []string{"Line2D", "PathCollection", "PathPatch", "Wedge", "Rectangle", "Other"}
	points := []string{"null", "[]", "[[]]", "[[1]]", "[[1,2]]", "[[1,2],[1,3]]", "[[1,2],[3,2]]", "[[null,1e308],[1,2],[3,4],[5,6],[1,2]]", `"x"`}
	axes := []string{"{}", `{"ticks":[0,1],"tick_labels":["a"]}`, `{"converter":"DateConverter","ticks":[1e300,null]}`}
	random := rand.New(rand.NewPCG(3, 4))
	pick := func(from []string) string { return from[random.IntN(len(from))] }
	for range 5000 {
		var artists []string
		for range random.IntN(9) {
			kind := pick(kinds[:1+random.IntN(len(kinds))])
			artists = append(artists, `{"kind":"`+kind+`","points":`+pick(points[:2+random.IntN(len(points)-1)])+`,"group":`+pick([]string{"0", "-1", "9"})+`}`)
		}
		figure := `{"axes":[{"x":` + pick(axes) + `,"y":` + pick(axes) + `,"artists":[` + strings.Join(artists, ",") + `]}]}`
		var outcome cell.Outcome
		line := `{"type":"result","bundle":{"sandboard/figure":` + figure + "}}\n"
		if err := outcome.Add(process.Chunk{Stream: process.Results, Data: []byte(line)}); err != nil || len(outcome.Results[0].Chart) == 0 {
			t.Fatalf("%s gave %+v: %v", figure, outcome.Results, err)
		}
	}
}
