package templates

// IconName names one of the line icons, which are drawn on a grid of 20.
type IconName string

const ring = "M10 2.5a7.5 7.5 0 1 0 0 15 7.5 7.5 0 0 0 0-15z"

var iconPaths = map[IconName]string{
	"alert":      "M10 3 2.5 16.5h15zM10 8.5v3.5M10 14.3v.1",
	"archive":    "M2.5 4h15v3.5h-15zM4 7.5V16h12V7.5M8 11h4",
	"box":        "M10 2.5 16.5 6v8L10 17.5 3.5 14V6zM3.7 6.2 10 9.7l6.3-3.5M10 9.7v7.6",
	"check":      "M4 10.5l4 4 8-9",
	"checkpoint": "M10 6.8a3.2 3.2 0 1 0 0 6.4 3.2 3.2 0 0 0 0-6.4zM10 2.5v4.3M10 13.2v4.3",
	"clock":      ring + "M10 6v4l2.7 1.7",
	"close":      "M5 5l10 10M15 5 5 15",
	"code":       "M7 6l-4 4 4 4M13 6l4 4-4 4",
	"copy":       "M7.5 7.5H17V17H7.5zM4.5 12.5H3V3h9.5v1.5",
	"done":       ring + "M6.8 10.2l2.2 2.2 4.2-4.6",
	"down":       "M5.5 8 10 12.5 14.5 8",
	"download":   "M10 3v10M6 9.5l4 4 4-4M3.5 17h13",
	"eye":        "M2 10s3-5.5 8-5.5S18 10 18 10s-3 5.5-8 5.5S2 10 2 10zM10 7.8a2.2 2.2 0 1 0 0 4.4 2.2 2.2 0 0 0 0-4.4z",
	"failed":     ring + "M7.5 7.5l5 5M12.5 7.5l-5 5",
	"file":       "M4.5 2.5h7l4 4v11h-11zM11.5 2.5v4h4",
	"folder":     "M2.5 4.5h5l2 2h8V16h-15z",
	"image":      "M3 3.5h14v13H3zM3 14l4.5-4.5 4 4 2-2L17 15M13 7.3v.1",
	"info":       ring + "M10 9.5v4M10 6.6v.1",
	"key":        "M6.5 10a3.5 3.5 0 1 0 0 7 3.5 3.5 0 0 0 0-7zM9 11l7.5-7.5M14 6l2.5 2.5",
	"left":       "M12 5.5 7.5 10l4.5 4.5",
	"link":       "M8 12l4-4M9 5.5l1-1a3.9 3.9 0 0 1 5.5 5.5l-1 1M11 14.5l-1 1A3.9 3.9 0 0 1 4.5 10l1-1",
	"list":       "M7 5h10M7 10h10M7 15h10M3.3 5h.1M3.3 10h.1M3.3 15h.1",
	"lock":       "M4.5 9h11v8.5h-11zM7 9V6a3 3 0 0 1 6 0v3",
	"parent":     "M4 8l4.5-4.5L13 8M8.5 3.5V13a3 3 0 0 0 3 3H16",
	"pause":      "M7 4.5v11M13 4.5v11",
	"play":       "M6 4v12l10-6z",
	"plus":       "M10 4v12M4 10h12",
	"refresh":    "M16.5 10a6.5 6.5 0 1 1-2-4.7L16.5 7M16.5 3v4h-4",
	"right":      "M8 5.5l4.5 4.5L8 14.5",
	"search":     "M9 3a6 6 0 1 0 0 12A6 6 0 0 0 9 3zM13.5 13.5 17 17",
	"skipped":    ring + "M7 10h6",
	"table":      "M3 4h14v12H3zM3 8h14M3 12h14M8 4v12",
	"terminal":   "M4 5.5 8.5 10 4 14.5M10.5 15H16",
	"trash":      "M3.5 5.5h13M8 5.5V3h4v2.5M5 5.5l.8 11.5h8.4L15 5.5",
	"undo":       "M7 3.5l-3.5 3.5L7 10.5M3.5 7H12a4.5 4.5 0 0 1 0 9H8",
	"up":         "M5.5 12 10 7.5l4.5 4.5",
	"user":       "M10 3a3.2 3.2 0 1 0 0 6.4A3.2 3.2 0 0 0 10 3zM3.8 17a6.2 5 0 0 1 12.4 0",
}
