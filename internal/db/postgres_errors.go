package db

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"
	"net"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/sandboard/sandboard/internal/errs"
)

// explainOutage marks a lost connection, or a failover, as worth trying again. The cause names
// hosts and users, so it is kept out of the message.
func explainOutage(ctx context.Context, err error) error {
	if err == nil || errors.Is(ctx.Err(), context.Canceled) || !isOutage(err) {
		return err
	}
	state := "does not answer"
	if isReadOnly(err) {
		state = "is read-only, as it is during a failover"
	}
	return errs.Errorf(errs.CodeProviderUnavailable, "the database %s", state).WithCause(err).
		WithRemedy("Try again shortly. The server's log has the cause.")
}

func isOutage(err error) bool {
	if _, failed := errors.AsType[*pgconn.ConnectError](err); failed || isReadOnly(err) {
		return true
	}
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		// A connection exception, or a server that is shutting down or starting.
		return refusal.Code[:2] == "08" || refusal.Code[:3] == "57P"
	}
	_, network := errors.AsType[net.Error](err)
	return network || errors.Is(err, driver.ErrBadConn) || errors.Is(err, pgconn.ErrConnClosed) || errors.Is(err, io.ErrUnexpectedEOF)
}

// refuseSharedSessions finds a pooler in transaction mode, under which locks,
// settings and LISTEN would leak between clients. Two clients then share a
// server process, or one client moves between several.
func refuseSharedSessions(ctx context.Context, config *pgx.ConnConfig) error {
	owners := map[uint32]int{}
	var clients [2]*pgx.Conn
	for i := range clients {
		conn, err := pgx.ConnectConfig(ctx, config)
		if err != nil {
			return err
		}
		defer func() { _ = conn.Close(ctx) }()
		clients[i] = conn
	}
	for _, client := range []int{0, 1, 1, 0} {
		var pid uint32
		if err := clients[client].QueryRow(ctx, "SELECT pg_backend_pid()", pgx.QueryExecModeSimpleProtocol).Scan(&pid); err != nil {
			return err
		}
		owner, seen := owners[pid]
		if owners[pid] = client; seen && owner != client || len(owners) > len(clients) {
			return errors.New("it is behind a pooler in transaction mode, such as PgBouncer's: connect directly, or set pool_mode = session")
		}
	}
	return nil
}
