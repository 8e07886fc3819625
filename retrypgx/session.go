package retrypgx

import (
	"context"
	"database/sql/driver"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/retry/retry/internal/sql/statement"
)

const closeTimeout = time.Second

// A session is the connection of a call's latest attempt.
type session struct {
	db               *DB
	resets           uint32 // of its pool, when it was acquired
	conn             *pgxpool.Conn
	state            statement.State
	retired, demoted bool
}

func (s *session) Acquire(ctx context.Context) (statement.Session, error) {
	resets := s.db.resets.Load()
	conn, err := s.db.pool.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	// Others use the pool too, and may have given the connection settings.
	*s = session{db: s.db, resets: resets, conn: conn, state: statement.State{Unwrapped: true, Altered: true}}
	return s, nil
}

func (s *session) Exec(ctx context.Context, text string, args ...any) (int64, error) {
	tag, err := s.conn.Exec(ctx, text, args...)
	return tag.RowsAffected(), err
}

func (s *session) Query(ctx context.Context, text string, args ...any) ([][]string, error) {
	rows, _ := s.conn.Query(ctx, text, args...) // rows have the error too
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) ([]string, error) {
		values, err := row.Values()
		texts := make([]string, len(values))
		for i, v := range values {
			if b, ok := v.([]byte); ok {
				v = string(b)
			}
			texts[i] = fmt.Sprint(v)
		}
		return texts, err
	})
}

func (s *session) Ping(ctx context.Context) error {
	switch pg := s.conn.Conn().PgConn(); {
	case pg.IsClosed():
		return driver.ErrBadConn
	case pg.IsBusy():
		return nil
	}
	return s.conn.Ping(ctx)
}

func (s *session) State() *statement.State { return &s.state }
func (s *session) Retire(demoted bool)     { s.retired, s.demoted = true, s.demoted || demoted }

func (s *session) Release() {
	defer s.conn.Release()
	if !s.retired {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	if s.demoted {
		// PgBouncer keeps its own connection unless its client leaves in a transaction.
		_, _ = s.conn.Exec(ctx, "BEGIN")
		if s.db.resets.CompareAndSwap(s.resets, s.resets+1) { // once for all who find out together
			s.db.pool.Reset()
		}
	}
	_ = s.conn.Conn().Close(ctx) // it is of no use either way
}
