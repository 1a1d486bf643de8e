package numfmt

import (
	"bytes"
	"encoding/json"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/sandboard/sandboard/internal/testing/testenv"
)

// refused stands for no answer.
const refused = "(refused)"

func shown(f Format, v float64, date1904 bool) string {
	if text, ok := f.Number(v, date1904); ok {
		return text
	}
	return refused
}

func TestNumbersReadAsInExcel(t *testing.T) {
	const scaled = `[>=1000000]$0.0,,"M";[>=1000]$0.0,"K";$0`
	for _, c := range []struct {
		code  string
		value float64
		want  string
	}{
		{scaled, 45000, "$45.0K"}, {scaled, 2450000, "$2.5M"}, {scaled, 999, "$999"}, {scaled, -45000, "-$45000"},
		{"0%", 0.145, "15%"}, {"0.00", 1.005, "1.01"}, {"0", 2.5, "3"}, {"0", -2.5, "-3"},
		{`#,##0;(#,##0);"-"`, 0, "-"}, {`#,##0;(#,##0);"-"`, -1234, "(1,234)"}, {";;;", 5, ""},
		{"General", 0.1 + 0.2, "0.3"}, {"General", 123456789012345, "123456789012345"}, {"@", 1.5, "1.5"},
		{`yyyy"年"m"月"d"日"`, 45717, "2025年3月1日"}, {`[$-411]ggge"年"m"月"d"日"\(aaa\)`, 45717, "令和7年3月1日(土)"},
		{`[$-411]ge\.m\.d`, 43585, "H31.4.30"}, {`[$-804]aaaa`, 45717, "星期六"}, {`[$-ko-KR]aaaa`, 45717, "토요일"},
		{`上午/下午h"时"mm"分"`, 0.75, "下午6时00分"}, {`[$-F800]dddd\,\ mmmm\ dd\,\ yyyy`, 45717, "2025-03-01"},
		{"yyyy-mm-dd", 60, "1900-02-29"},

		{"yyyy-mm-dd", -1, refused}, {"yyyy-mm-dd", 3e6, refused}, {"[DBNum1]0", 12, refused}, {`[$-407]d. mmmm yyyy`, 45717, refused},
		{`[$-1070000]d/m/yyyy`, 45717, refused}, {"bbbb", 45717, refused}, {`[$-404]e/m/d`, 45717, refused}, {`0 kg`, 1, refused},
		{`0"`, 1, refused}, {"[>5]0;[<2]0", 3, refused}, {"0", math.Inf(1), refused},
	} {
		if got := shown(Parse(c.code), c.value, false); got != c.want {
			t.Errorf("%v as %s is %q, want %q", c.value, c.code, got, c.want)
		}
	}
}

func TestBuiltInFormatsNeverGuessARegion(t *testing.T) {
	for _, c := range []struct {
		id       int
		value    float64
		date1904 bool
		want     string
	}{
		{31, 45717, false, "2025-03-01"}, {58, 45717.5, false, "2025-03-01 12:00:00"}, {32, 0.75, false, "18:00:00"},
		{14, 45717, true, "2029-03-02"}, {46, 10.632, true, "255:10:05"}, {7, 5, false, refused}, {164, 5, false, refused},
	} {
		if got := shown(BuiltIn(c.id), c.value, c.date1904); got != c.want {
			t.Errorf("%v in format %d is %q, want %q", c.value, c.id, got, c.want)
		}
	}
}

func TestTextTakesItsOwnSection(t *testing.T) {
	for code, want := range map[string]string{"0.00": "Lee", `"Dr "@`: "Dr Lee", `0;0;0;"n/a"`: "n/a", ";;;": "", builtIn[43]: "Lee"} {
		if got, ok := Parse(code).Text("Lee"); got != want || !ok {
			t.Errorf("%s gives %q, want %q", code, got, want)
		}
	}
}

// question is what tools/formats/numbers.mjs answers.
type question struct {
	Code     string  `json:"code"`
	Value    float64 `json:"value"`
	Date1904 bool    `json:"date1904"`
}

func generatedNumberCodes(random *rand.Rand) []string {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	plain := func() string {
		return pick("", "", "$", `"€"`, `[$£-809]`, "[Red]", "(", "_(", `\+`) +
			pick("0", "0", "#", "#,##0", "#,###", "000", "0,000", "??0") +
			pick("", "", ".0", ".00", ".##", ".0#", ".000000", ".0?") +
			pick("", "", "", ",", `,,"M"`, "%", `" kg"`, "_)", ")", `\ [$€-407]`)
	}
	codes := []string{
		"0.00E+00", "##0.0E+0", "0E+0", "0.0##E-00", "000-0000", `(000) 000-0000`, `00000\-0000`, "[<=9999999]###-####;(###) ###-####",
		".00", "#.", "# ?/?", "# ??/??", "# ???/???", "?/?", "# ?/8", "# ??/100", "# ?/2", `0.0;;`, `0;-0;;@`,
		`_("$"* #,##0.00_);_("$"* \(#,##0.00\);_("$"* "-"??_);_(@_)`, builtIn[37], builtIn[40], builtIn[41], builtIn[43],
	}
	condition := func() string {
		return "[" + pick(">", ">=", "<", "<=", "=", "<>") + pick("0", "1", "1000", "1000000", "-1000", "0.5") + "]"
	}
	for range 60 {
		codes = append(codes, plain(), plain()+";"+plain(), plain()+";"+plain()+";"+pick(`"-"`, plain()),
			condition()+plain()+";"+plain(), condition()+plain()+";"+plain()+";"+plain(),
			condition()+plain()+";"+condition()+plain()+";"+plain())
	}
	return codes
}

var dateCodes = []string{
	"yyyy-mm-dd", "m/d/yy", "dd.mm.yyyy", "d-mmm-yy", "mmmm d, yyyy", "mmmmm", "ddd dd", "dddd", "DD/MM/YYYY HH:MM", "yyyymmdd",
	`yyyy"年"m"月"d"日"`, `yyyy"년" mm"월" dd"일"`, `[$-804]yyyy"年"m"月";@`, `h"時"mm"分"ss"秒"`, `[$-409]mmm\-yy;@`, `[$-407]dd/mm/yy`,
	"h:mm", "hh:mm:ss", "h:mm AM/PM", "h:mm:ss A/P", "mm:ss", "mm:ss.0", "hh:mm:ss.000", `yyyy-mm-dd"T"hh:mm:ss`,
	"[h]:mm", "[hh]:mm:ss", "[mm]:ss", "[s]", "[h]:mm:ss.00",
}

func questions() (all []question) {
	random := rand.New(rand.NewPCG(17, 4))
	numbers := []float64{0, 1, 0.5, 0.145, 0.285, 1.005, 2.675, 0.004, 0.999999, 9.995, 999.5, 1000, 45000, 999999.5, 1e6, 1234567.891, 1e-7, 123456789012}
	days := []float64{0, 0.5, 1, 59, 60, 61, 10.632, 0.999999, 45717, 45717.999988426, 45351.75, 2957003}
	for range 12 {
		numbers = append(numbers, math.Round(random.Float64()*1e6)/math.Pow10(random.IntN(8)))
		days = append(days, random.Float64()*60000, float64(random.IntN(40*secondsInDay))/secondsInDay)
	}
	for _, code := range generatedNumberCodes(random) {
		for _, v := range numbers {
			if all = append(all, question{code, v, false}); v != 0 {
				all = append(all, question{code, -v, false})
			}
		}
	}
	for _, code := range dateCodes {
		for _, v := range days {
			all = append(all, question{code, v, false}, question{code, v, true})
		}
	}
	return all
}

func TestAnIndependentFormatterAgrees(t *testing.T) {
	asked := questions()
	input, err := json.Marshal(asked)
	if err != nil {
		t.Fatal(err)
	}
	node := testenv.Node(t, nil, testenv.Tool(t, "formats", "numbers.mjs"))
	node.Stdin = bytes.NewReader(input)
	output, err := node.Output()
	var answers []string
	if err != nil || json.Unmarshal(output, &answers) != nil || len(answers) != len(asked) {
		t.Fatalf("%v: %.200s", err, output)
	}
	// Spaces only align a column, and differ with the font.
	bare := strings.NewReplacer(" ", "").Replace
	refusals, wrong, formats := 0, 0, map[string]Format{}
	for i, q := range asked {
		if _, ok := formats[q.Code]; !ok {
			formats[q.Code] = Parse(q.Code)
		}
		got := shown(formats[q.Code], q.Value, q.Date1904)
		sections := formats[q.Code].numbers
		implied := sections[0].when != nil && sections[1].when == nil && (q.Value < 0 || len(sections) == 3)
		mayRefuse := implied || strings.Contains(q.Code, "?/")
		if got == refused && mayRefuse {
			refusals++
		} else if bare(got) != bare(answers[i]) {
			if wrong++; wrong <= 20 {
				t.Errorf("%+v is %q, and there %q", q, got, answers[i])
			}
		}
	}
	t.Logf("%d formats, %d answers, %d refused, %d wrong", len(formats), len(asked), refusals, wrong)
	if refusals > len(asked)/10 {
		t.Errorf("%d of %d were refused", refusals, len(asked))
	}
}

func FuzzFormat(f *testing.F) {
	for _, code := range append(generatedNumberCodes(rand.New(rand.NewPCG(1, 1)))[:30], dateCodes...) {
		f.Add(code, 45717.25)
	}
	f.Fuzz(func(t *testing.T, code string, v float64) {
		format := Parse(code)
		number, _ := format.Number(v, false)
		if text, _ := format.Text("abc"); len(number)+len(text) > 20*MaxCodeBytes {
			t.Errorf("%d and %d bytes", len(number), len(text))
		}
	})
}
