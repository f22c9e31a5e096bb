package enrich

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice/internal/contract"
)

const (
	maxConnections = 4
	// A round trip must fit the timeout, so the number of its keys follows the query's speed.
	firstKeysAtOnce, mostKeysAtOnce = 8, 512
)

// postgres sends the queries of many keys in one round trip. It prepares none by name, which a pooler may not keep.
type postgres struct {
	spec   *contract.Lookup
	pool   func() (*pgxpool.Pool, error)
	atOnce atomic.Int64
}

// newPostgres also returns the URL.
func newPostgres(spec *contract.Lookup) (s source, address string, err error) {
	if address, err = variable(spec, spec.SQL.URLEnv); err != nil {
		return nil, "", err
	}
	config, err := pgxpool.ParseConfig(address)
	if err != nil {
		return nil, "", mistakef(spec.Line, "%s is not like postgresql://USER:PASSWORD@HOST:PORT/DATABASE", spec.SQL.URLEnv)
	}
	config.MaxConns, config.ConnConfig.ConnectTimeout = maxConnections, spec.Timeout
	p := &postgres{
		spec: spec, pool: sync.OnceValues(func() (*pgxpool.Pool, error) { return pgxpool.NewWithConfig(context.Background(), config) }),
	}
	p.atOnce.Store(firstKeysAtOnce)
	return p, address, nil
}

func (p *postgres) with(ctx context.Context, use func(context.Context, *pgconn.PgConn) error) error {
	ctx, cancel := context.WithTimeout(ctx, p.spec.Timeout)
	defer cancel()
	pool, err := p.pool()
	if err != nil {
		return err
	}
	conn, err := pool.Acquire(ctx)
	// No key has been sent.
	if refused, ok := errors.AsType[*pgconn.PgError](err); ok && (isOfClass(refused, wrongValue) || isOfClass(refused, wrongQuery)) {
		return mistakef(p.spec.Line, "PostgreSQL refuses a connection with the settings in %s (SQLSTATE %s)",
			p.spec.SQL.URLEnv, refused.Code)
	} else if err != nil {
		return err
	}
	defer conn.Release()
	return use(ctx, conn.Conn().PgConn())
}

// run returns a result for each set of parameters, as far as it came before an error.
func (p *postgres) run(ctx context.Context, conn *pgconn.PgConn, parameters [][][]byte) ([]*pgconn.Result, error) {
	preamble := []string{"begin read only", fmt.Sprintf("set local statement_timeout = %d", max(1, p.spec.Timeout.Milliseconds()))}
	query := fmt.Sprintf("select left(row_to_json(answer.*)::text, %d) from (%s\n) answer limit 2", maxAnswerBytes+1, p.spec.SQL.Query)
	var batch pgconn.Batch
	for _, statement := range preamble {
		batch.ExecParams(statement, nil, nil, nil, nil)
	}
	for _, values := range parameters {
		batch.ExecParams(query, values, nil, nil, nil)
	}
	batch.ExecParams("rollback", nil, nil, nil, nil)
	results, err := conn.ExecBatch(ctx, &batch).ReadAll()
	if err != nil {
		_ = conn.Exec(ctx, "rollback").Close() // if this fails too, the pool drops the connection
	}
	results = slices.DeleteFunc(results, func(r *pgconn.Result) bool { return r.Err != nil || !r.CommandTag.Select() })
	return results, err
}

func (p *postgres) check(ctx context.Context) error {
	err := p.with(ctx, func(ctx context.Context, conn *pgconn.PgConn) error {
		described, err := conn.Prepare(ctx, "", "select * from ("+p.spec.SQL.Query+"\n) answer", nil)
		if err != nil {
			return err
		}
		var columns []string
		for _, f := range described.Fields {
			columns = append(columns, f.Name)
		}
		if err := checkColumns(p.spec, "the query", columns); err != nil {
			return err
		}
		_, err = p.run(ctx, conn, [][][]byte{make([][]byte, len(p.spec.Key))}) // rights are checked only when it runs
		return err
	})
	if refused, ok := errors.AsType[*pgconn.PgError](err); ok && isOfClass(refused, wrongQuery) { // it has had no value to quote
		return mistakef(p.spec.SQL.QueryLine, "the query must be one SELECT that works; PostgreSQL says: %s", refused.Message)
	}
	return p.explain(err)
}

// Classes of SQLSTATE.
var (
	wrongLogin = []string{"28", "3D"}
	wrongQuery = []string{"42", "0A", "25006", "3F"}
	wrongValue = []string{"21", "22", "23", "P0"}
)

func isOfClass(err *pgconn.PgError, classes []string) bool {
	return slices.ContainsFunc(classes, func(class string) bool { return strings.HasPrefix(err.Code, class) })
}

// explain gives the server's code and not its message, which may quote a value.
func (p *postgres) explain(err error) error {
	refused, ok := errors.AsType[*pgconn.PgError](err)
	switch {
	case err == nil || errors.As(err, new(*mistake)):
		return err
	case !ok:
		return unreachable(p.spec, err)
	case isOfClass(refused, wrongLogin):
		return mistakef(p.spec.Line, "PostgreSQL refuses the user, password or database in %s (SQLSTATE %s)",
			p.spec.SQL.URLEnv, refused.Code)
	case isOfClass(refused, wrongQuery):
		return mistakef(p.spec.SQL.QueryLine, "PostgreSQL refuses the query (SQLSTATE %s)", refused.Code)
	}
	return fmt.Errorf("PostgreSQL answered with SQLSTATE %s", refused.Code)
}

func (p *postgres) fetch(ctx context.Context, keys []string, found func(string, Answer)) error {
	for len(keys) > 0 {
		atOnce, began := p.atOnce.Load(), time.Now()
		parameters := make([][][]byte, min(len(keys), int(atOnce)))
		for i := range parameters {
			for value := range strings.SplitSeq(keys[i], Separator) {
				parameters[i] = append(parameters[i], append([]byte{}, value...)) // nil would be NULL
			}
		}
		var results []*pgconn.Result
		err := p.with(ctx, func(ctx context.Context, conn *pgconn.PgConn) (err error) {
			results, err = p.run(ctx, conn, parameters)
			return err
		})
		for i, result := range results {
			switch len(result.Rows) {
			case 0:
				found(keys[i], Answer{})
			case 1:
				found(keys[i], Answer{JSON: result.Rows[0][0]})
			default:
				found(keys[i], ambiguous)
			}
		}
		if took := time.Since(began); took > p.spec.Timeout/2 {
			p.atOnce.Store(max(1, atOnce/8))
		} else if err == nil && took < p.spec.Timeout/8 && len(parameters) == int(atOnce) {
			p.atOnce.Store(min(2*atOnce, mostKeysAtOnce))
		}
		keys = keys[len(results):]
		if refused, ok := errors.AsType[*pgconn.PgError](err); ok && isOfClass(refused, wrongValue) && len(keys) > 0 {
			found(keys[0], refusal("PostgreSQL cannot run the query with this key (SQLSTATE %s)", refused.Code))
			keys = keys[1:]
		} else if err != nil {
			return p.explain(err)
		}
	}
	return nil
}

// Close ends the connections.
func (p *postgres) Close() error {
	pool, err := p.pool()
	if err == nil {
		pool.Close()
	}
	return err
}
