package app

import (
	"cmp"
	"context"
	"fmt"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/secret"
)

// Rotation is how a rotation of the secret key stands.
type Rotation struct {
	fleet.Resealed
	// Next says what is left to do.
	Next string
}

var errNoSecondKey = errs.Errorf(errs.CodeConflict, "the key is given by variables, so the server cannot change it").WithRemedy(
	"Restart each replica with the new key in $" + secret.SecondVariable + ". Then restart each with that and $" +
		secret.Variable + " swapped, and run this again.")

// RotateKey moves all that is encrypted to a new key. The old one is accepted until [Service.RetireKey].
func (s Service) RotateKey(ctx context.Context, reason string) (Rotation, error) {
	return with(s.caller, auth.Manage, func() (Rotation, error) {
		keys := s.caller.app.keys
		if err := s.checkKeyCanChange(ctx); err != nil {
			return Rotation{}, err
		}
		if err := s.recordKeyChange(ctx, auth.KeyRotated, reason); err != nil {
			return Rotation{}, err
		}
		if err := keys.Replace(); err != nil {
			return Rotation{}, fmt.Errorf("write the new key: %w", err)
		}
		resealed, err := s.caller.app.engine.Resealer.Reseal(ctx)
		next := "The old key is still accepted. Once E2B clients have connected again, finish the rotation."
		if keys.InFiles() {
			next = "Back up the new " + secret.FileName + ". " + next
		}
		return Rotation{resealed, next}, err
	})
}

// RetireKey gives the old key up, once nothing that is stored needs it.
func (s Service) RetireKey(ctx context.Context, reason string) (Rotation, error) {
	return with(s.caller, auth.Manage, func() (Rotation, error) {
		keys, resealer := s.caller.app.keys, s.caller.app.engine.Resealer
		if rotating, err := keys.HasSecond(); err != nil || !rotating {
			return Rotation{Next: "There is no old key, so nothing is left to do."}, err
		}
		if err := cmp.Or(s.checkKeyCanChange(ctx), resealer.CheckNoBuildRuns(ctx)); err != nil {
			return Rotation{}, err
		}
		resealed, err := resealer.ResealAll(ctx)
		if err != nil {
			return Rotation{}, err
		}
		if err := s.recordKeyChange(ctx, auth.KeyRetired, reason); err != nil {
			return Rotation{}, err
		}
		next := "The old key is gone. Make a new backup, since earlier ones need it."
		if !keys.InFiles() {
			next = "Restart each replica without $" + secret.SecondVariable + ". Make a new backup, since earlier ones need the old key."
		}
		return Rotation{resealed, next}, keys.DropSecond()
	})
}

func (s Service) checkKeyCanChange(ctx context.Context) error {
	a := s.caller.app
	rotating, keyErr := a.keys.HasSecond()
	replicas, err := a.reloader.Replicas(ctx)
	switch {
	case keyErr != nil || err != nil:
		return cmp.Or(keyErr, err)
	case !a.keys.InFiles() && !rotating:
		return errNoSecondKey
	case a.keys.InFiles() && len(replicas) > 1:
		return errs.Errorf(errs.CodeConflict, "the key is in this replica's data folder, where the others would not find a new one").
			WithRemedy("Give every replica its text as $" + secret.Variable + " first.")
	}
	return a.engine.Resealer.CheckNothingIsUnknown(ctx)
}

func (s Service) recordKeyChange(ctx context.Context, action auth.Action, reason string) error {
	cause := s.caller.cause(reason)
	if err := cause.RequireReason(); err != nil {
		return err
	}
	return s.caller.app.auth.Record(ctx, s.caller.Principal, auth.Entry{Type: action, Reason: cause.Reason})
}
