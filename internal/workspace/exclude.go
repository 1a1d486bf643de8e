package workspace

import (
	"fmt"
	"io/fs"
	"path"
	"strings"
)

type exclusion struct {
	written string
	glob    string
	// anywhere matches a folder's name at any depth, and not its path.
	anywhere bool
}

// Exclusions name the folders that are never saved.
type Exclusions []exclusion

// ParseExclusions accepts the spellings that people bring from .gitignore files.
func ParseExclusions(patterns []string) (Exclusions, error) {
	var parsed Exclusions
	for _, written := range patterns {
		glob := strings.TrimSuffix(strings.TrimSuffix(strings.TrimSpace(written), "/**"), "/")
		glob, anyDepth := strings.CutPrefix(glob, "**/")
		anywhere := !strings.Contains(glob, "/")
		for _, prefix := range []string{string(Root) + "/", "./", "/"} {
			if rest, ok := strings.CutPrefix(glob, prefix); ok {
				glob = rest
				break
			}
		}
		_, err := path.Match(glob, "")
		if err != nil || glob == "." || !fs.ValidPath(glob) || strings.Contains(glob, "**") || anyDepth && !anywhere {
			return nil, fmt.Errorf("archives.exclude: %q must be a folder's name, such as node_modules or *.cache, or its path, such as build/out", written)
		}
		parsed = append(parsed, exclusion{written, glob, anywhere})
	}
	return parsed, nil
}

// Match returns the pattern that excludes a folder, or "".
func (all Exclusions) Match(folder Path) string {
	for _, e := range all {
		subject := folder.Rel()
		if e.anywhere {
			subject = folder.Name()
		}
		if ok, _ := path.Match(e.glob, subject); ok {
			return e.written
		}
	}
	return ""
}

// Patterns returns what [ParseExclusions] was given.
func (all Exclusions) Patterns() (patterns []string) {
	for _, e := range all {
		patterns = append(patterns, e.written)
	}
	return patterns
}
