package db

import (
	"context"
	"database/sql/driver"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
)

// pathBuckets is part of a stored format.
const pathBuckets = 64

var changeSets = &table[fleet.ChangeSet]{
	name: "change_sets", number: "n",
	columns: "tenant, session, turn, own, checkpoint_before, checkpoint_after, doubt, digests",
	fields: func(s *fleet.ChangeSet) []any {
		return []any{
			text(&s.Session.Tenant), text(&s.Session.ID), text(&s.Turn), &s.Own,
			text(&s.Before), text(&s.After), text(&s.Doubt), digestsField{&s.Paths},
		}
	},
}

// digestsField is eight bytes for each digest, in base64.
type digestsField struct{ p *[]fleet.PathDigest }

func (f digestsField) Value() (driver.Value, error) {
	packed := make([]byte, 0, 8*len(*f.p))
	for _, digest := range *f.p {
		packed = binary.BigEndian.AppendUint64(packed, uint64(digest))
	}
	return base64.StdEncoding.EncodeToString(packed), nil
}

func (f digestsField) Scan(src any) error {
	var encoded string
	if err := text(&encoded).Scan(src); err != nil {
		return err
	}
	packed, err := base64.StdEncoding.DecodeString(encoded)
	*f.p = make([]fleet.PathDigest, len(packed)/8)
	for i := range *f.p {
		(*f.p)[i] = fleet.PathDigest(binary.BigEndian.Uint64(packed[8*i:]))
	}
	return err
}

func (t *tx) AppendChangeSet(set fleet.ChangeSet) error { return changeSets.put(t, set) }

// ChangeSets implements [fleet.Store].
func (d *DB) ChangeSets(ctx context.Context, key fleet.SessionKey, turn fleet.TurnID) ([]fleet.ChangeSet, error) {
	const ofTurn = "FROM change_sets" + ofSession + " AND turn = ?"
	const during = ofSession + " AND n BETWEEN (SELECT MIN(n) " + ofTurn + ") AND (SELECT MAX(n) " + ofTurn + ") ORDER BY n"
	return changeSets.all(d.reader(ctx), during, key.Tenant, key.ID, key.Tenant, key.ID, turn, key.Tenant, key.ID, turn)
}

func (t *tx) CountPaths(
	key fleet.SessionKey,
	turn fleet.TurnID,
	step fleet.StepID,
	paths []fleet.PathDigest,
) (added int, _ error) {
	buckets := map[int][]fleet.PathDigest{}
	for _, digest := range paths {
		bucket := int(digest % pathBuckets)
		buckets[bucket] = append(buckets[bucket], digest)
	}
	for _, bucket := range slices.Sorted(maps.Keys(buckets)) {
		row := []any{key.Tenant, key.ID, turn, step, bucket}
		var known []fleet.PathDigest
		query := "SELECT digests FROM counted_paths" + ofSession + " AND turn = ? AND step = ? AND bucket = ?"
		if _, err := present(scanOne(t, query, row, digestsField{&known})); err != nil {
			return 0, err
		}
		all := slices.Concat(known, buckets[bucket])
		slices.Sort(all)
		all = slices.Compact(all)
		if len(all) == len(known) {
			continue
		}
		added += len(all) - len(known)
		err := t.exec(`INSERT INTO counted_paths (tenant, session, turn, step, bucket, digests) VALUES (?, ?, ?, ?, ?, ?)
			ON CONFLICT (tenant, session, turn, step, bucket) DO UPDATE SET digests = excluded.digests`,
			append(row, digestsField{&all})...)
		if err != nil {
			return 0, err
		}
	}
	return added, nil
}

func (t *tx) ForgetChanges(key fleet.SessionKey, upTo time.Time) error {
	const ofTurnsBegun = ofSession + " AND turn IN (SELECT id FROM turns" + ofSession + " AND started <= ?)"
	args := []any{key.Tenant, key.ID, key.Tenant, key.ID, upTo}
	return errors.Join(
		t.exec("DELETE FROM change_sets"+ofTurnsBegun, args...),
		t.exec("DELETE FROM counted_paths"+ofTurnsBegun, args...),
		t.exec("UPDATE steps SET changes = 'null', checkpoint_before = '', checkpoint_after = ''"+
			ofSession+" AND started <= ? AND change_count > 0", key.Tenant, key.ID, upTo),
	)
}
