package workspace

import "context"

// SharedWalk lets a few comparisons that follow each other walk a workspace only once. It is
// for previews: what changes the files must look at them again.
type SharedWalk struct {
	entries []Entry
	isWhole bool
}

// Of returns the source as it is if w is nil.
func (w *SharedWalk) Of(source Source) Source {
	if w != nil && source.Scanner != nil {
		source.Scanner = sharingScanner{source.Scanner, w}
	}
	return source
}

type sharingScanner struct {
	Scanner
	shared *SharedWalk
}

func (s sharingScanner) Walk(ctx context.Context, exclude Exclusions, visit func(Entry) error) error {
	if s.shared.isWhole {
		for _, entry := range s.shared.entries {
			if err := visit(entry); err != nil {
				return err
			}
		}
		return nil
	}
	var entries []Entry
	err := s.Scanner.Walk(ctx, exclude, func(entry Entry) error {
		entries = append(entries, entry)
		return visit(entry)
	})
	*s.shared = SharedWalk{entries, err == nil}
	return err
}
