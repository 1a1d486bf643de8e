package config

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"go.yaml.in/yaml/v3"
)

// Duration is a period that is not negative, written like 90s, 15m or 168h.
type Duration time.Duration

// UnmarshalYAML refuses a bare number, whose unit would be a guess.
func (d *Duration) UnmarshalYAML(node *yaml.Node) error {
	parsed, err := time.ParseDuration(node.Value)
	if err != nil || parsed < 0 {
		return fmt.Errorf("%q is not a duration; write it like 30s, 15m or, for a week, 168h", node.Value)
	}
	*d = Duration(parsed)
	return nil
}

// Size is a number of bytes, written like 512MiB or 10GB.
type Size int64

// UnmarshalYAML reads a size with or without a unit.
func (s *Size) UnmarshalYAML(node *yaml.Node) error {
	text := strings.ToLower(node.Value)
	if strings.TrimRight(text, "kmgt") != text {
		text += "i" // Docker's 512m is 512MiB.
	}
	parsed, err := humanize.ParseBytes(text)
	// The parser drops commas, and would read 1,5GB as fifteen.
	if err != nil || parsed > math.MaxInt64 || strings.Contains(node.Value, ",") {
		return fmt.Errorf("%q is not a size; write it like 512MiB or 1.5GB", node.Value)
	}
	*s = Size(parsed)
	return nil
}
