package db

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/jmoiron/sqlx"
)

const (
	// Advisory locks share one space of numbers with other programs: these spell "sandbrd".
	writeLock   = "x'73616e6462726401'::bigint"
	migrateLock = "x'73616e6462726402'::bigint"

	// beginPostgres makes the replicas take turns to write, so that events commit
	// in the order of their numbers. A replica that stalls in its turn is cut off.
	beginPostgres = `BEGIN ISOLATION LEVEL READ COMMITTED;
		SET LOCAL idle_in_transaction_session_timeout = '5s';
		SELECT pg_advisory_xact_lock(` + writeLock + `)`

	eventChannel = "sandboard_events"
	// pollEvery covers notifications that are lost while a connection is down.
	pollEvery       = time.Second
	postgresReaders = 10
	connectTimeout  = 10 * time.Second
)

func connectPostgres(ctx context.Context, opts Options) (*engine, error) {
	config, err := pgx.ParseConfig(opts.Database)
	if err != nil {
		return nil, fmt.Errorf("the database URL: %w", err)
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = connectTimeout
	}
	config.DialFunc = (&net.Dialer{Control: giveUpOnSilence}).DialContext
	if !opts.onlyReads {
		requireWritable(config)
	}
	if config.RuntimeParams["application_name"] == "" {
		config.RuntimeParams["application_name"] = "sandboard"
	}
	e := &engine{
		name:     "postgres://" + net.JoinHostPort(config.Host, strconv.Itoa(int(config.Port))) + "/" + config.Database,
		postgres: config,
		// The best plan for a list or a search depends on what is asked for.
		readers: postgresPool(config, postgresReaders, "SET plan_cache_mode = force_custom_plan; SET jit = off"),
		// Writes go by key, and a plan cached while a table was small must stay good.
		writers: postgresPool(config, 1, "SET enable_seqscan = off; SET jit = off"),
	}
	var encoding string
	if err = refuseSharedSessions(ctx, config); err == nil {
		err = e.readers.GetContext(ctx, &encoding, "SHOW server_encoding")
	}
	if err == nil && encoding != "UTF8" {
		err = errors.New("its encoding is " + encoding + ": create it with ENCODING 'UTF8'")
	}
	if err != nil {
		_ = e.close()
		return nil, fmt.Errorf("open database %s: %w", e.name, err)
	}
	return e, nil
}

func postgresPool(config *pgx.ConnConfig, size int, setup string) *sqlx.DB {
	afterConnect := func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, setup)
		return err
	}
	pool := stdlib.OpenDB(*config, stdlib.OptionAfterConnect(afterConnect), stdlib.OptionResetSession(dropIfReadOnly))
	pool.SetMaxOpenConns(size)
	pool.SetMaxIdleConns(size)
	return sqlx.NewDb(pool, "pgx")
}

// listen raises d.changes when another replica commits an event.
func (d *DB) listen(ctx context.Context) {
	for {
		err := d.listenOnce(ctx)
		if ctx.Err() != nil {
			return
		}
		d.log.Warn("not listening for other replicas' events; will retry", "error", err)
		select {
		case <-ctx.Done():
		case <-time.After(pollEvery):
			d.changes.raise()
		}
	}
}

func (d *DB) listenOnce(ctx context.Context) error {
	conn, err := pgx.ConnectConfig(ctx, d.postgres)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close(ctx) }()
	if err := renewListen(ctx, conn); err != nil {
		return err
	}
	d.changes.raise()
	var seen int64
	for {
		wait, cancel := context.WithTimeout(ctx, pollEvery)
		_, err := conn.WaitForNotification(wait)
		cancel()
		if err == nil {
			d.changes.raise()
			continue
		}
		if !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
		if err := renewListen(ctx, conn); err != nil {
			return err
		}
		if last, err := d.LastSeq(ctx); err == nil && last != seen {
			seen = last
			d.changes.raise()
		}
	}
}

// renewListen is repeated while all is quiet, since a server that is no longer the primary is quiet too.
func renewListen(ctx context.Context, conn *pgx.Conn) error {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	if _, err := conn.Exec(ctx, "LISTEN "+eventChannel); err != nil {
		return err
	}
	return checkWritable(conn)
}
