package db

import "github.com/sandboard/sandboard/internal/fleet"

// textTable says what each text column of a table can hold. Erasing a session, replacing a name
// and listing what remains all follow [textTables], and a test fails for a column that is not there.
type textTable struct {
	name string
	// place is what a receipt calls the table.
	place string
	// key names a row. If it is one integer, number is true, and a search reads a range at a time.
	key    string
	number bool
	// where, if set, is the rows that this entry is about.
	where string
	owner owner
	// erased is what becomes of a session's rows, and alsoBlanked is more to SET when they are blanked.
	erased      rowFate
	alsoBlanked string
	// perTurn is set where one session can have any number of rows. It is how many one transaction erases.
	perTurn int
	// fixed is the fate of a name that is only listed. It is [fleet.FateFixed] if it is not set.
	fixed fleet.Fate

	// Each of these is a list of columns.

	// prose is what people write. A whole name in it is replaced.
	prose string
	// labels is a JSON object of prose. A name in one of its keys is only listed.
	labels string
	// record is JSON. Its fields "reason" are prose and "user" is a user. A name in any other string is only listed.
	record string
	// user is the name of a session's user, and nothing else. It is cleared.
	user string
	// verbatim must stay as it was given, as an id, a path or a command line must. A name in it is only listed.
	verbatim string
	// actor is the name of whoever did something, and nothing else. It is only listed.
	actor string
	// unsearched is people's text that goes with its session, and cannot be searched. [fleet.BeyondReach] says so.
	unsearched string
	// plain is Sandboard's own words and ids, or follows from another column.
	plain string
}

// owner says whose a table's rows are.
type owner int

const (
	// ownedByNobody is shared text.
	ownedByNobody owner = iota
	// ownedBySession has the columns tenant and session. Either may be empty.
	ownedBySession
	// ownedByItself is the table of sessions.
	ownedByItself
	// ownedByPlan has a JSON list in the column tenants.
	ownedByPlan
)

// rowFate is what becomes of a session's rows when it is erased.
type rowFate int

const (
	rowsDeleted rowFate = iota + 1
	// rowsBlanked keep all but people's text, and are given to the session's pseudonym.
	rowsBlanked
	// rowsByHand are left to [tx.EraseSession].
	rowsByHand
)

var textTables = []textTable{
	{
		name: "sessions", place: "session", key: "n", number: true, owner: ownedByItself, erased: rowsByHand,
		prose:      "title",
		labels:     "labels",
		record:     "hold, progress, e2b",
		verbatim:   "id",
		actor:      "user_name", // A session that has the user is theirs, and is erased or listed as a whole.
		unsearched: "env",
		plain: `tenant, provider, state, active_by, sandbox, sandbox_state, last_sandbox, loss, comeback,
			profile, e2b_id, forked_from, shape`,
	},
	{name: "session_text", plain: "body"},
	{
		// A sandbox's row stays, to keep a lagging list from bringing it back.
		name: "sandboxes", place: "sandbox", key: "n", number: true, owner: ownedBySession, erased: rowsBlanked,
		where:  "state = 'gone'",
		prose:  "title",
		record: "removal, problem",
		user:   "user_name",
		plain:  "provider, id, tenant, session, state, class, deployment, shape",
	},
	{
		// While a sandbox exists, its provider has these two in its labels.
		name: "sandboxes", place: "sandbox's labels", key: "n", number: true, owner: ownedBySession, erased: rowsByHand,
		where:    "state <> 'gone'",
		fixed:    fleet.FateLabel,
		record:   "removal, problem",
		verbatim: "title",
		actor:    "user_name",
	},
	{
		// Events keep their numbers, which have no gap.
		name: "events", place: "history", key: "seq", number: true, owner: ownedBySession, erased: rowsBlanked,
		alsoBlanked: "archive = '', command = ''",
		perTurn:     200,
		prose:       "reason, detail",
		verbatim:    "path",
		actor:       "actor",
		plain:       "type, tenant, session, provider, sandbox, plan, archive, command",
	},
	{
		name: "audit", place: "audit", key: "seq", number: true, owner: ownedBySession, erased: rowsBlanked,
		alsoBlanked: "command = ''",
		perTurn:     200,
		prose:       "reason, detail",
		verbatim:    "path",
		actor:       "actor",
		plain:       "address, action, tenant, session, provider, sandbox, command",
	},
	{name: "unsorted", key: "command", owner: ownedBySession, erased: rowsDeleted, perTurn: 200, plain: "command, tenant, session"},
	{name: "failures", key: "n", owner: ownedBySession, erased: rowsByHand, plain: "step, grp, tenant, session, who, profile, image"},
	// A group goes with its last failure. Like output, it is not searched for another's name.
	{name: "failure_groups", unsearched: "body", plain: "id, kind, folded"},
	{name: "failure_hours", plain: "grp, tenant, profile, image"},
	{name: "failure_alarms", plain: "grp, tenant"},
	{name: "failure_mutes", place: "muted failures", key: "grp, tenant", prose: "reason", actor: "actor", plain: "grp, tenant"},
	{name: "command_words", plain: "words"}, // Its rows go with their commands.
	{
		name: "commands", place: "commands", key: "n", number: true, owner: ownedBySession, erased: rowsDeleted,
		perTurn:  100,
		prose:    "signal_reason",
		record:   "program, cell",
		verbatim: "line, dir, error",
		actor:    "actor, signalled_by",
		plain:    "id, tenant, session, provider, sandbox, state, cause, size",
	},
	{
		name: "outputs", key: "command", owner: ownedBySession, erased: rowsDeleted,
		perTurn:    10,
		unsearched: "chunks",
		plain:      "command, tenant, session",
	},
	{
		name: "archives", place: "checkpoints", key: "n", number: true, owner: ownedBySession, erased: rowsByHand,
		record:   "contents",
		verbatim: "name", // The store has it too, and a snapshot is asked for by it.
		actor:    "actor",
		plain:    "id, tenant, session, provider, sandbox, class, why, cause, parent, commands, step, turn, doubt",
	},
	{name: "changed_paths", plain: "checkpoint"}, // Its rows go with their checkpoints.
	{
		name: "steps", place: "steps", key: "n", number: true, owner: ownedBySession, erased: rowsDeleted,
		perTurn:  100,
		record:   "changes",
		verbatim: "phrase",
		actor:    "actor",
		plain:    "id, tenant, session, turn, kind, files, checkpoint_before, checkpoint_after, doubt",
	},
	{
		name: "turns", place: "turns", key: "n", number: true, owner: ownedBySession, erased: rowsDeleted,
		perTurn:  200,
		prose:    "title",
		verbatim: "id",
		actor:    "actor",
		plain:    "tenant, session, kind",
	},
	{
		name: "change_sets", key: "n", owner: ownedBySession, erased: rowsDeleted,
		perTurn: 100,
		plain:   "tenant, session, turn, checkpoint_before, checkpoint_after, doubt, digests",
	},
	{
		name: "counted_paths", key: "tenant, session, turn, step, bucket", owner: ownedBySession, erased: rowsDeleted,
		perTurn: 200,
		plain:   "tenant, session, turn, step, digests",
	},
	{
		name: "contacts", place: "outbound hosts", key: "tenant, session, refusal, host, port, step",
		owner: ownedBySession, erased: rowsDeleted,
		verbatim: "host",
		plain:    "tenant, session, refusal, step",
	},
	{
		// A session cannot be erased while it is suspended. The checkpoint store has the reason too.
		name: "suspensions", place: "suspensions", key: "id", owner: ownedBySession, erased: rowsByHand,
		verbatim: "reason",
		actor:    "user_name, actor",
		plain:    "id, tenant, session",
	},
	{
		name: "shares", place: "links", key: "digest", owner: ownedBySession, erased: rowsDeleted,
		verbatim: "path",
		plain:    "digest, tenant, session, credential",
	},
	{
		name: "reasons", place: "access", key: "credential, tenant, session", owner: ownedBySession, erased: rowsDeleted,
		prose: "reason",
		plain: "credential, tenant, session",
	},
	{
		name: "plans", place: "plans", key: "id", owner: ownedByPlan,
		prose:  "reason, summary",
		record: "retries, applied_by, erasure",
		actor:  "created_by",
		plain:  "id, action, state, undoes, undone_by, warnings, tenants, move",
	},
	{
		name: "plan_items", place: "plans", key: "plan, n", owner: ownedBySession, erased: rowsBlanked,
		alsoBlanked: "archive = '', why = '" + fleet.WhyErased + "'",
		prose:       "title, detail",
		user:        "user_name",
		plain:       "plan, result, provider, sandbox, tenant, session, class, state, archive, why, route, holdings",
	},
	{
		name: "meters", place: "usage", key: "n", number: true, owner: ownedBySession, erased: rowsByHand,
		user:  "user_name",
		plain: "provider, sandbox, tenant, session, kind",
	},
	{
		name: "session_usage", place: "usage", key: "tenant, session, day, user_name",
		owner: ownedBySession, erased: rowsByHand,
		user:  "user_name",
		plain: "tenant, session",
	},
	{name: "user_usage", plain: "tenant, user_name"}, // It is the sum of session_usage.
	{name: "settings", place: "settings", key: "name", record: "value", plain: "name"},
	{name: "healths", place: "providers", key: "provider", prose: "last_error", record: "failures", plain: "provider"},
	{name: "webhooks", place: "webhooks", key: "name", prose: "last_error", plain: "name"},
	{
		name: "replica_reports", place: "configuration", key: "id",
		record:   "changes",
		verbatim: "refused",
		plain:    "id, host, in_force, on_disk, needs_restart",
	},
	{
		name: "credentials", place: "access", key: "id",
		actor: "name, created_by",
		plain: "id, kind, digest, role, tenants, source, last_from",
	},
	{name: "people", place: "access", key: "name", actor: "name, subject", plain: "role, tenants, source"},
	{name: "spares", plain: "id, profile, recipe, provider, sandbox, state, prepared, output"},
	// These are a tenant's own, and of no session. What was sent for a build is sealed.
	{name: "templates", plain: "tenant, name, tags"},
	{name: "builds", plain: "id, tenant, name, state, request, progress"},
	{name: "session_counts", plain: "tenant, provider, state"},
	{name: "sandbox_counts", plain: "tenant, provider, class, state"},
	{name: "samples", plain: "tenant"},
	{name: "pruned", plain: "log"},
	{name: "plan_tenants", plain: "plan, tenant"},
	{name: "plan_counts", plain: "plan, result"},
	{name: "usage_rates", plain: "tenant, provider"},
	{name: "usage_days", plain: "tenant, provider"},
}

// textKind is one of the lists of a [textTable] that can be searched.
type textKind int

const (
	proseText textKind = iota
	labelsText
	recordText
	userText
	verbatimText
	actorText
)

type textColumn struct {
	name string
	kind textKind
}

// searched returns the columns in which a name can be found.
func (t textTable) searched() (columns []textColumn) {
	lists := []string{
		proseText:    t.prose,
		labelsText:   t.labels,
		recordText:   t.record,
		userText:     t.user,
		verbatimText: t.verbatim,
		actorText:    t.actor,
	}
	for kind, list := range lists {
		for _, name := range columnNames(list) {
			columns = append(columns, textColumn{name, textKind(kind)})
		}
	}
	return columns
}
