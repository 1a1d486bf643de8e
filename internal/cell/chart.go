package cell

import (
	"encoding/json"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// This file and chart_box.go say what a figure shows, from the shapes that kernel.py found in it.

type figure struct {
	Title string
	Axes  []axes
}

type axes struct {
	Title   string
	X, Y    axis
	Artists []artist
}

type axis struct {
	Label, Scale string
	// Converter is the class that made numbers of its values.
	Converter  string
	Ticks      []float64
	TickLabels []string `json:"tick_labels"`
}

// artist is one shape. Kind is its class in matplotlib.
type artist struct {
	Kind, Label string
	// Points has null for what is not a number. A bar's are its corner and its size.
	Points        [][2]*float64
	Unjoined      bool
	Angle, Radius float64
	Group         int
	Sideways      bool
}

const (
	lineKind    = "Line2D"
	scatterKind = "PathCollection"
	patchKind   = "PathPatch"
	wedgeKind   = "Wedge"
	barKind     = "Rectangle"
)

type chart[Element any] struct {
	Type     string    `json:"type"`
	Title    *string   `json:"title"`
	Elements []Element `json:"elements"`
	*Labels
	*Scales
}

// Labels are those of a chart that has axes. It is exported only so that JSON takes its fields.
type Labels struct {
	X     *string `json:"x_label"`
	Y     *string `json:"y_label"`
	XUnit *string `json:"x_unit"`
	YUnit *string `json:"y_unit"`
}

// Scales are those of a chart of points. It is exported only so that JSON takes its fields.
type Scales struct {
	XTicks      []coordinate `json:"x_ticks"`
	XTickLabels []string     `json:"x_tick_labels"`
	XScale      string       `json:"x_scale"`
	YTicks      []coordinate `json:"y_ticks"`
	YTickLabels []string     `json:"y_tick_labels"`
	YScale      string       `json:"y_scale"`
}

// coordinate is a number, a date, a category or null.
type coordinate = json.RawMessage

type series struct {
	Label  string          `json:"label"`
	Points [][2]coordinate `json:"points"`
}

type wedge struct {
	Label  string  `json:"label"`
	Angle  float64 `json:"angle"`
	Radius float64 `json:"radius"`
}

type bar struct {
	Label string  `json:"label"`
	Group string  `json:"group"`
	Value float64 `json:"value"`
}

func encode[T any](value T) json.RawMessage {
	encoded, err := json.Marshal(value)
	if err != nil {
		return json.RawMessage("null") // A sum has overflowed.
	}
	return encoded
}

func orNull(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

// chartOf gives an empty object for a figure that is blank, or could not be read.
func chartOf(facts json.RawMessage) json.RawMessage {
	var f figure
	if json.Unmarshal(facts, &f) != nil || len(f.Axes) == 0 {
		return json.RawMessage("{}")
	}
	if len(f.Axes) == 1 {
		return f.Axes[0].chart()
	}
	all := chart[json.RawMessage]{Type: "superchart", Title: orNull(f.Title)}
	for _, a := range f.Axes {
		all.Elements = append(all.Elements, a.chart())
	}
	return encode(all)
}

func (a axes) chart() json.RawMessage {
	if boxes, sideways := a.boxes(); len(boxes) > 0 {
		return encode(chart[box]{Type: "box_and_whisker", Title: orNull(a.Title), Elements: boxes, Labels: a.labels(sideways)})
	}
	shapes := slices.DeleteFunc(slices.Clone(a.Artists), artist.isRule)
	kind := ""
	if len(shapes) > 0 && !slices.ContainsFunc(shapes, func(s artist) bool { return s.Kind != shapes[0].Kind }) {
		kind = shapes[0].Kind
	}
	switch kind {
	case lineKind:
		return a.pointChart("line", shapes)
	case scatterKind:
		return a.pointChart("scatter", shapes)
	case wedgeKind:
		pie := chart[wedge]{Type: "pie", Title: orNull(a.Title)}
		for _, s := range shapes {
			pie.Elements = append(pie.Elements, wedge{Label: s.Label, Angle: s.Angle, Radius: s.Radius})
		}
		return encode(pie)
	case barKind:
		return a.barChart(shapes)
	}
	return encode(chart[series]{Type: "unknown", Title: orNull(a.Title), Elements: []series{}})
}

// isRule reports whether it is a level or upright line of two points, which marks a value and is no series.
func (s artist) isRule() bool {
	corners := s.numbers()
	return s.Kind == lineKind && len(s.Points) == 2 && len(corners) == 2 &&
		(corners[0][0] == corners[1][0] || corners[0][1] == corners[1][1])
}

// numbers leaves out the points that have a gap.
func (s artist) numbers() (points [][2]float64) {
	for _, p := range s.Points {
		if p[0] != nil && p[1] != nil {
			points = append(points, [2]float64{*p[0], *p[1]})
		}
	}
	return points
}

// isNamed is false for the names that matplotlib makes up.
func (s artist) isNamed() bool { return s.Label != "" && !strings.HasPrefix(s.Label, "_") }

var unitInLabel = regexp.MustCompile(` \((.*?)\)|\[(.*?)\]`)

func (x axis) unit() *string {
	match := unitInLabel.FindStringSubmatch(x.Label)
	if match == nil {
		return nil
	}
	return orNull(match[1] + match[2])
}

// labels has the categories on x, also for a chart that lies on its side.
func (a axes) labels(sideways bool) *Labels {
	x, y := a.X, a.Y
	if sideways {
		x, y = y, x
	}
	return &Labels{X: orNull(x.Label), Y: orNull(y.Label), XUnit: x.unit(), YUnit: y.unit()}
}

func (a axes) pointChart(name string, shapes []artist) json.RawMessage {
	c := chart[series]{Type: name, Title: orNull(a.Title), Labels: a.labels(false)}
	c.Scales = &Scales{
		XTicks:      a.X.ticks(),
		XTickLabels: append([]string{}, a.X.TickLabels...),
		XScale:      a.X.scale(),
		YTicks:      a.Y.ticks(),
		YTickLabels: append([]string{}, a.Y.TickLabels...),
		YScale:      a.Y.scale(),
	}
	for i, s := range shapes {
		line := series{Label: s.Label, Points: [][2]coordinate{}}
		if s.Kind == lineKind && !s.isNamed() {
			line.Label = fmt.Sprint("Line ", i)
		}
		for _, p := range s.Points {
			line.Points = append(line.Points, [2]coordinate{a.X.value(p[0]), a.Y.value(p[1])})
		}
		c.Elements = append(c.Elements, line)
	}
	return encode(c)
}

func (x axis) hasDates() bool {
	return strings.HasSuffix(x.Converter, "DateConverter") || x.Converter == "DatetimeConverter"
}

func (x axis) scale() string {
	switch {
	case x.hasDates():
		return "datetime"
	case x.Scale != "linear":
		return x.Scale
	}
	renamed := false
	for i, tick := range x.Ticks {
		if tick != float64(i) || i >= len(x.TickLabels) {
			return x.Scale
		}
		number, err := strconv.ParseFloat(x.TickLabels[i], 64)
		renamed = renamed || err != nil || number != tick
	}
	if renamed {
		return "categorical"
	}
	return x.Scale
}

// date takes days since 1970. A float64 of those is exact to a microsecond or so.
func date(days float64) coordinate {
	const day = 24 * 60 * 60 * 1000
	return encode(time.UnixMilli(int64(math.Round(days * day))).UTC().Format(time.RFC3339Nano))
}

func (x axis) ticks() []coordinate {
	ticks := []coordinate{}
	for _, tick := range x.Ticks {
		if x.hasDates() {
			ticks = append(ticks, date(tick))
		} else {
			ticks = append(ticks, encode(tick))
		}
	}
	return ticks
}

// value gives back what was plotted.
func (x axis) value(at *float64) coordinate {
	switch {
	case at != nil && x.hasDates():
		return date(*at)
	case at != nil && x.Converter == "StrCategoryConverter":
		return encode(x.labelAt(*at))
	}
	return encode(at)
}

// labelAt returns the label of the tick that a shape stands at, or else the place itself, as in a histogram.
func (x axis) labelAt(at float64) string {
	reach := 0.0
	if len(x.Ticks) == 1 || len(x.Ticks) > 1 && x.Ticks[1]-x.Ticks[0] == 1 {
		reach = 0.5 // Grouped bars stand beside their tick.
	}
	i, _ := slices.BinarySearch(x.Ticks, at-reach)
	if i < min(len(x.Ticks), len(x.TickLabels)) && (near(x.Ticks[i], at) || x.Ticks[i] < at+reach) {
		return x.TickLabels[i]
	}
	if x.hasDates() {
		return strings.Trim(string(date(at)), `"`)
	}
	return strconv.FormatFloat(at, 'g', 6, 64)
}

func near(a, b float64) bool { return math.Abs(a-b) <= 1e-9*max(1, math.Abs(a)) }

func (a axes) barChart(shapes []artist) json.RawMessage {
	sideways := shapes[0].Sideways
	categories, along := a.X, 0
	if sideways {
		categories, along = a.Y, 1
	}
	c := chart[bar]{Type: "bar", Title: orNull(a.Title), Labels: a.labels(sideways), Elements: []bar{}}
	for _, s := range shapes {
		points := s.numbers()
		if len(points) != 2 {
			continue
		}
		corner, size := points[0], points[1]
		one := bar{Label: categories.labelAt(corner[along] + size[along]/2), Group: s.Label, Value: size[1-along]}
		if !s.isNamed() {
			one.Group = fmt.Sprint("Group ", s.Group)
		}
		c.Elements = append(c.Elements, one)
	}
	return encode(c)
}
