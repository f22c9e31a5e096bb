package enrich

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"

	"github.com/sluice/sluice/internal/schemas/contract"
)

// sqliteFile is opened for each batch, so that a file which was replaced is seen.
type sqliteFile struct{ spec *contract.Lookup }

func (s sqliteFile) check(ctx context.Context) error {
	if _, err := os.Stat(s.spec.Local.Path); err != nil {
		return mistakef(s.spec.Line, "cannot read the database: %v", err)
	}
	return s.fetch(ctx, nil, nil)
}

// isAboutQuery tells an error in a query or a value from trouble with the file.
func isAboutQuery(err error) bool {
	failed, ok := errors.AsType[*sqlite.Error](err)
	return ok && slices.Contains([]int{codes.SQLITE_ERROR, codes.SQLITE_MISMATCH, codes.SQLITE_TOOBIG, codes.SQLITE_NOTADB}, failed.Code()&0xff)
}

func (s sqliteFile) explain(err error) error {
	if failed, ok := errors.AsType[*sqlite.Error](err); ok && failed.Code() != codes.SQLITE_INTERRUPT {
		return fmt.Errorf("SQLite says: %s", sqlite.ErrorCodeString[failed.Code()&0xff])
	} else if ok {
		err = context.DeadlineExceeded
	}
	return unreachable(s.spec, err)
}

func (s sqliteFile) fetch(ctx context.Context, keys []string, found func(string, Answer)) error {
	options := fmt.Sprintf("mode=ro&_pragma=busy_timeout(%d)&_pragma=query_only(1)", s.spec.Timeout.Milliseconds())
	db, err := sql.Open("sqlite", (&url.URL{Scheme: "file", Path: s.spec.Local.Path, RawQuery: options}).String())
	if err != nil {
		return s.explain(err)
	}
	defer db.Close()
	// A query that fails without a value is wrong itself, and its error has no value to quote.
	values := make([]any, len(s.spec.Key))
	_, columns, err := s.query(ctx, db, 0, values)
	if isAboutQuery(err) {
		return mistakef(s.spec.SQL.QueryLine, "the query must be one SELECT that works; SQLite says: %v", err)
	} else if err != nil {
		return s.explain(err)
	}
	if err := checkColumns(s.spec, "the query", columns); err != nil {
		return err
	}
	for _, key := range keys {
		for i, text := range strings.Split(key, Separator) {
			switch values[i] = text; s.spec.Key[i].Type {
			case contract.Int, contract.Long:
				values[i], _ = strconv.ParseInt(text, 10, 64) // the parser spelt it
			case contract.Boolean:
				values[i] = text == "true"
			default:
			}
		}
		a, _, err := s.query(ctx, db, 2, values)
		if isAboutQuery(err) {
			a = refusal("SQLite cannot run the query with this key")
		} else if err != nil {
			return s.explain(err)
		}
		found(key, a)
	}
	return nil
}

func (s sqliteFile) query(ctx context.Context, db *sql.DB, limit int, values []any) (a Answer, names []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, s.spec.Timeout)
	defer cancel()
	rows, err := db.QueryContext(ctx, fmt.Sprintf("select * from (%s\n) limit %d", s.spec.SQL.Query, limit), values...)
	if err != nil {
		return a, nil, err
	}
	defer rows.Close()
	if names, err = rows.Columns(); err != nil || !rows.Next() {
		return a, names, errors.Join(err, rows.Err())
	}
	cells := make([]any, len(names))
	for i := range cells {
		cells[i] = new(any)
	}
	if err := rows.Scan(cells...); err != nil {
		return a, nil, err
	}
	object := map[string]any{}
	for i, name := range names {
		object[name] = s.asWanted(name, *cells[i].(*any))
	}
	if a.JSON, err = json.Marshal(object); err != nil { // an infinity
		a = notJSON
	}
	if rows.Next() {
		a = ambiguous
	}
	return a, names, rows.Err()
}

// asWanted makes up for the types that SQLite lacks, by that of the field which reads a column.
func (s sqliteFile) asWanted(column string, cell any) any {
	isReadAs := func(t contract.Type) bool {
		return slices.ContainsFunc(s.spec.Fields, func(f contract.Field) bool {
			return f.Type == t && slices.ContainsFunc(f.From, func(path contract.Path) bool { return len(path) == 1 && path[0].Key == column })
		})
	}
	switch v := cell.(type) {
	case int64:
		if (v == 0 || v == 1) && isReadAs(contract.Boolean) {
			return v == 1
		}
	case time.Time:
		if v.Equal(v.Truncate(24*time.Hour)) && isReadAs(contract.Date) {
			return v.UTC().Format(time.DateOnly)
		}
	}
	return cell
}
