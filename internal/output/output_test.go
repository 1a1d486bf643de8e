package output

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/process"
)

func TestOutputHasColoursAndNothingElseActive(t *testing.T) {
	part, err := render([]byte("\x1b[31m<red>\x1b[0m 10%\r\x1b[K100%\n\x1b[1;32mok\x1b[0m \x1b]8;;https://example.com\x1b\\text\x1b]8;;\x1b\\ \xff"))
	if want := "<span class=\"term-fg31\">&lt;red&gt;</span> 10%\n100%\n<span class=\"term-fg32 term-fg1\">ok</span> text \uFFFD"; err != nil || part.HTML != want {
		t.Errorf("got %q, %v", part.HTML, err)
	}
	pieces := []string{
		"\x1b", "\x1b", "]", "[", "_", "(", "\x07", "\x1b\\", "\n", "\r", "8;;https://example.com", "1339;url=https://example.com", "1338;url=a.png", "bk;t=1",
		"38;2;1;2;3m", "31m", "999C", "999B", "<script>", `"`, "\x1b]", "\x1b[",
	}
	random, allowed := rand.New(rand.NewPCG(1, 2)), regexp.MustCompile(`<span class="[a-z0-9 -]*">|</span>`)
	for range 3000 {
		text := ""
		for range 12 {
			text += pieces[random.IntN(len(pieces))]
		}
		if part, err := render([]byte(text)); err != nil || strings.Contains(allowed.ReplaceAllString(part.HTML, ""), "<") {
			t.Fatalf("%q gives %q, %v", text, part.HTML, err)
		}
	}
}

func TestScreenControlHidesNothing(t *testing.T) {
	for name, c := range map[string]struct{ printed, want string }{
		"clear":                {"error\n\x1b[H\x1b[2J\x1b[3Jdone\n", "error\ndone"},
		"clear within a line":  {"error\x1b[H\x1b[Jdone", "error\ndone"},
		"reset":                {"error\x1bcdone", "error\ndone"},
		"another screen":       {"\x1b[?1049herror\r\n\x1b[?1049ldone", "error\ndone"},
		"up and erase":         {"error\n\x1b[1A\x1b[2Kdone\n", "error\ndone"},
		"saved cursor":         {"\x1b7error\x1b8done", "error\ndone"},
		"blanked":              {"error\r     \rdone\n", "error\ndone"},
		"blanked figures":      {"137\r   \r\n", "137"},
		"erased backwards":     {"error\x1b[1K\rdone", "error\ndone"},
		"backspaces":           {"$ ls -lx\b \ba\r\n", "$ ls -lx\n$ ls -la"},
		"an unfinished title":  {"\x1b]0;error\ndone", "0;error\ndone"},
		"a title":              {"\x1b]0;title\x07done", "done"},
		"progress":             {"copy 1% [>  ]\rcopy 50% [=> ]\rcopy 100% [==>]\n", "copy 100% [==&gt;]"},
		"an error in progress": {"copy 1%\r\x1b[Kretrying\r\x1b[Kcopy 2%\rcopy 3%\n", "copy 1%\nretrying\ncopy 3%"},
	} {
		if part, err := render([]byte(c.printed)); err != nil || part.HTML != c.want {
			t.Errorf("%s: got %q, want %q: %v", name, part.HTML, c.want, err)
		}
	}
}

func TestEveryWordSurvivesAnyControls(t *testing.T) {
	controls := strings.Split("\r,\n,\b,\b\b\b,\x1b[K,\x1b[1K,\x1b[2K,\x1b[J,\x1b[2J,\x1b[3J,\x1b[H,\x1b[2;3H,"+
		"\x1b[A,\x1b[3D,\x1b[9C,\x1b[2G,\x1b[F,\x1bM,\x1bc,\x1b7,\x1b8,\x1b[4P,\x1b[4X,\x1b[?1049h, ", ",")
	random := rand.New(rand.NewPCG(3, 4))
	for range 3000 {
		printed, letters := "", "abcdefghijkl"
		for _, letter := range letters {
			printed += strings.Repeat(string(letter), 3)
			for range random.IntN(3) {
				printed += controls[random.IntN(len(controls))]
			}
		}
		plain, _ := transcribe(printed)
		for _, letter := range letters {
			if !strings.Contains(plain, strings.Repeat(string(letter), 3)) {
				t.Fatalf("%q gives %q, without its %c", printed, plain, letter)
			}
		}
	}
}

func TestRedrawingCannotMultiplyTheOutput(t *testing.T) {
	for _, printed := range []string{
		strings.Repeat("w", shown) + strings.Repeat("\bx\by", shown/4),
		strings.Repeat("\x1b[399Cx\n", shown/4),
	} {
		if plain, _ := transcribe(printed); len(plain) > 2*copiesPerByte*len(printed) {
			t.Errorf("%d bytes became %d", len(printed), len(plain))
		}
	}
}

func TestAScreenKeepsBothEndsAndCountsTheRest(t *testing.T) {
	screen, total := NewScreen(), int64(0)
	for i := range 1000 {
		line := fmt.Appendf(nil, "%03d %0299d\n", i, 0)
		_ = screen.Add(process.Chunk{Offset: total, At: time.Duration(i) * time.Second, Data: line})
		total += int64(len(line))
	}
	parts, err := screen.Parts()
	if err != nil || len(parts) != 2 || !strings.HasPrefix(parts[0].HTML, "000 ") || !strings.Contains(parts[1].HTML, "\n999 ") {
		t.Fatalf("%d parts, %v", len(parts), err)
	}
	// The last line break is not drawn.
	if got := int64(len(parts[0].HTML)+len(parts[1].HTML)) + parts[1].Missing + 1; got != total {
		t.Errorf("%d bytes are accounted for, of %d", got, total)
	}
}

func TestACastJoinsCharactersAndMarksGaps(t *testing.T) {
	var out strings.Builder
	cast, err := NewCast(&out, fleet.CommandRun{})
	for _, chunk := range []process.Chunk{{Data: []byte("a\xe2")}, {Offset: 2, At: time.Second, Data: []byte("\x82\xac")}, {Offset: 2052}} {
		err = cmp.Or(err, cast.Add(chunk))
	}
	lines := strings.Split(out.String(), "\n")
	if err != nil || lines[1] != `[0,"o","a"]` || lines[2] != `[1,"o","€"]` || !strings.Contains(lines[3], "2.0 KiB left out") {
		t.Errorf("%q, %v", lines, err)
	}
}
