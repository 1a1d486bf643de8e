package cell

import "slices"

// maxBoxShapes bounds the search for boxes, which compares each shape with every other.
const maxBoxShapes = 2000

type box struct {
	Label         string    `json:"label"`
	Min           float64   `json:"min"`
	FirstQuartile float64   `json:"first_quartile"`
	Median        float64   `json:"median"`
	ThirdQuartile float64   `json:"third_quartile"`
	Max           float64   `json:"max"`
	Outliers      []float64 `json:"outliers"`
}

// extent is the smallest rectangle that holds a shape. Categories run along its first axis.
type extent struct {
	low, high [2]float64
	artist    artist
}

func (e extent) middle() float64 { return (e.low[0] + e.high[0]) / 2 }

// isFrame reports whether it could be a box: a patch, or a line that ends where it began.
func (e extent) isFrame() bool {
	points := e.artist.numbers()
	closed := !e.artist.Unjoined && len(points) >= 5 && points[0] == points[len(points)-1]
	return e.artist.Kind == patchKind || closed
}

// boxes returns nothing unless all of the shapes could be those of a box plot.
func (a axes) boxes() (found []box, sideways bool) {
	other := func(s artist) bool { return s.Kind != lineKind && s.Kind != patchKind }
	if len(a.Artists) > maxBoxShapes || slices.ContainsFunc(a.Artists, other) {
		return nil, false
	}
	if found = boxesAlong(a.X, a.extents(false)); len(found) > 0 {
		return found, false
	}
	return boxesAlong(a.Y, a.extents(true)), true
}

func (a axes) extents(sideways bool) (all []extent) {
	for _, s := range a.Artists {
		points := s.numbers()
		if len(points) == 0 {
			continue
		}
		e := extent{low: points[0], high: points[0], artist: s}
		for _, p := range points {
			e.low = [2]float64{min(e.low[0], p[0]), min(e.low[1], p[1])}
			e.high = [2]float64{max(e.high[0], p[0]), max(e.high[1], p[1])}
		}
		if sideways {
			slices.Reverse(e.low[:])
			slices.Reverse(e.high[:])
			e.artist.Points = slices.Clone(s.Points)
			for i := range s.Points {
				slices.Reverse(e.artist.Points[i][:])
			}
		}
		all = append(all, e)
	}
	return all
}

func boxesAlong(categories axis, shapes []extent) (found []box) {
	for _, frame := range shapes {
		if !frame.isFrame() {
			continue
		}
		if b, whole := boxOf(frame, shapes); whole {
			b.Label = categories.labelAt(frame.middle())
			found = append(found, b)
		}
	}
	return found
}

// boxOf reports false for a frame that has no median or no whiskers.
func boxOf(frame extent, shapes []extent) (b box, whole bool) {
	b = box{FirstQuartile: frame.low[1], ThirdQuartile: frame.high[1], Outliers: []float64{}}
	b.Min, b.Max = b.FirstQuartile, b.ThirdQuartile
	var hasMedian, hasWhisker bool
	for _, s := range shapes {
		upright := near(s.low[0], s.high[0])
		within := s.low[1] >= frame.low[1] && s.high[1] <= frame.high[1]
		switch {
		case !near(s.middle(), frame.middle()):
		case s.artist.Unjoined:
			for _, p := range s.artist.numbers() {
				if p[1] < frame.low[1] || p[1] > frame.high[1] {
					b.Outliers = append(b.Outliers, p[1])
				}
			}
		case !s.artist.isRule():
		case upright && (near(s.high[1], frame.low[1]) || near(s.low[1], frame.high[1])):
			b.Min, b.Max = min(b.Min, s.low[1]), max(b.Max, s.high[1])
			hasWhisker = true
		case !upright && within && !hasMedian && s.high[0]-s.low[0] >= (frame.high[0]-frame.low[0])*0.75:
			b.Median = s.low[1]
			hasMedian = true
		}
	}
	return b, hasMedian && hasWhisker
}
