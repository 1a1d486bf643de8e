package auth

import (
	"context"
	"slices"
	"strings"
	"time"
)

// PartOfLookFor is how long the parts of a page, such as its image or the ranges of
// its video, are covered by the entry for that page.
const PartOfLookFor = 10 * time.Minute

// covered reports whether the same caller has just been audited for the same contents.
func (s *Service) covered(ctx context.Context, p Principal, look Look, reason string) (bool, error) {
	latest, err := s.store.LatestEntries(ctx, look.Session, p.Name)
	return slices.ContainsFunc(latest, func(e Entry) bool {
		sameFiles := strings.Contains(e.Detail, string(look.Archive))
		if look.Archive == "" {
			sameFiles = e.Detail == "" || strings.HasSuffix(e.Detail, liveFiles)
		}
		return e.Type == look.Action && e.Path == look.Path && sameFiles && e.Actor == p.Actor() && e.Reason == reason &&
			s.now().Sub(e.Time) < PartOfLookFor
	}), err
}
