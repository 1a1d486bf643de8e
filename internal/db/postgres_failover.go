package db

import (
	"context"
	"database/sql/driver"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// After a failover, the old primary may come back as a standby, or be fenced off as
// read-only while its connections stay open. The rule for both is that Sandboard holds
// no connection to a server that takes no writes. That goes for reads too, which would be stale.

// readOnlyTransaction is the SQLSTATE of a write that such a server refuses.
const readOnlyTransaction = "25006"

// requireWritable makes new connections pass over a read-only server, to the next host
// or address, and closes a connection on which a write is refused.
func requireWritable(config *pgx.ConnConfig) {
	config.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	staysOpen := config.OnPgError
	config.OnPgError = func(conn *pgconn.PgConn, refusal *pgconn.PgError) bool {
		return refusal.Code != readOnlyTransaction && staysOpen(conn, refusal)
	}
}

// checkWritable costs no round trip, since the server reports a change with its next answer.
func checkWritable(conn *pgx.Conn) error {
	if conn.PgConn().ParameterStatus("default_transaction_read_only") == "on" {
		return pgconn.ErrReadOnlyConnection
	}
	return nil
}

// dropIfReadOnly has a pool replace a connection whose server has become read-only.
func dropIfReadOnly(_ context.Context, conn *pgx.Conn) error {
	if checkWritable(conn) != nil {
		return driver.ErrBadConn
	}
	return nil
}

func isReadOnly(err error) bool {
	refusal, refused := errors.AsType[*pgconn.PgError](err)
	return refused && refusal.Code == readOnlyTransaction || errors.Is(err, pgconn.ErrReadOnlyConnection)
}

// pingPostgres fails unless the server would take a write.
func (d *DB) pingPostgres(ctx context.Context) error {
	var readOnly bool
	err := scanOne(d.reader(ctx), "SELECT current_setting('transaction_read_only') = 'on'", nil, &readOnly)
	if err == nil && readOnly {
		return explainOutage(ctx, pgconn.ErrReadOnlyConnection)
	}
	return err
}
