package lifecycle

import (
	"context"
	"errors"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/journal"
	"github.com/sandboard/sandboard/internal/lifecycle/background"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// What terminals, web apps and leftover processes write has no call to end with. So each
// replica keeps a question open with the journal of each running sandbox.

// canFollow is false where an open connection would prolong the sandbox.
func (s *Checkpoints) canFollow(session fleet.Session) bool {
	prov := s.settings.Configured(session.Provider)
	return s.prompts.on.Load() && prov != nil && prov.CanMeasure() == nil
}

func (s *Checkpoints) isFollowing(ref sandbox.Ref) bool {
	_, following := s.following.Load(ref)
	return following
}

// KeepFollowing follows a running session's journal, if some replica has done so before.
func (s *Checkpoints) KeepFollowing(session fleet.Session) {
	if session.Journaling().Followed {
		s.follow(session)
	}
}

func (s *Checkpoints) follow(session fleet.Session) {
	ref := session.Binding()
	if !session.Ready() || s.isFollowing(ref) || !s.canFollow(session) {
		return
	}
	kept := s.journalOf(session)
	if kept == nil {
		return
	}
	if _, taken := s.following.LoadOrStore(ref, true); taken {
		return
	}
	s.jobs.Spawn(func(ctx context.Context) error {
		err := s.noteNews(ctx, session.Key, ref, kept)
		// The connection breaks when an idle guest leaves. Asking again shows that.
		if errs.CodeOf(err) == errs.CodeProviderUnavailable {
			err = s.noteNews(ctx, session.Key, ref, kept)
		}
		defer s.following.Delete(ref)
		if !errors.Is(err, journal.ErrNotKept) {
			return err
		}
		return s.whileBound(ctx, session.Key, ref, func(c *change) {
			if c.session.Journaling().Followed {
				c.session.Saving.Journal.Followed = false
				c.session.Saving.CommandsRan = true // The guest may have been killed with news untold.
			}
		})
	})
}

// noteNews counts each piece of news as work, which the schedule saves once that is quiet.
func (s *Checkpoints) noteNews(ctx context.Context, key fleet.SessionKey, ref sandbox.Ref, kept sandbox.Journal) error {
	var seen int64
	for {
		var err error
		if seen, err = kept.Wait(ctx, seen); err != nil {
			return err
		}
		if err := s.whileBound(ctx, key, ref, (*change).noteWork); err != nil {
			return err
		}
		after := s.settings.Policy().For(key.Tenant).CheckpointAfter
		if after == 0 {
			return nil
		}
		if err := background.Sleep(ctx, max(after/2, gapInStep)); err != nil {
			return err
		}
	}
}

func (s *Checkpoints) whileBound(ctx context.Context, key fleet.SessionKey, ref sandbox.Ref, do func(*change)) error {
	_, err := s.db.commit(ctx, key, fleet.BySystem(), func(c *change) error {
		if c.session.Binding() != ref {
			return fleet.ErrInterrupted
		}
		do(c)
		return nil
	})
	return err
}
