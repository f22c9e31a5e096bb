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
	"unicode/utf8"

	"modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"

	"github.com/sluice/sluice/internal/contract"
)

// sqliteFile is opened for each batch, so that a file which was replaced is seen.
type sqliteFile struct{ spec *contract.Lookup }

func (s sqliteFile) check(ctx context.Context) error {
	if _, err := os.Stat(s.spec.Local.Path); err != nil {
		return mistakef(s.spec.Line, "cannot read the database: %v", err)
	}
	return s.fetch(ctx, nil, nil)
}

// isAboutQuery tells an error in a query or a value from one of the file.
func isAboutQuery(err error) bool {
	failed, ok := errors.AsType[*sqlite.Error](err)
	return ok &&
		slices.Contains([]int{codes.SQLITE_ERROR, codes.SQLITE_MISMATCH, codes.SQLITE_TOOBIG, codes.SQLITE_NOTADB}, failed.Code()&0xff)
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
	_, columns, err := s.query(ctx, db, "*", 0, values)
	if isAboutQuery(err) {
		return mistakef(s.spec.SQL.QueryLine, "the query must be one SELECT that works; SQLite says: %v", err)
	} else if err != nil {
		return s.explain(err)
	}
	if err := checkColumns(s.spec, "the query", columns); err != nil {
		return err
	}
	// An expression has no declared type, by which the driver would take a time without a zone for UTC.
	for i, name := range columns {
		columns[i] = fmt.Sprintf(`+"%[1]s" as "%[1]s"`, strings.ReplaceAll(name, `"`, `""`))
	}
	asStored := strings.Join(columns, ", ")
	for _, key := range keys {
		for i, text := range strings.Split(key, Separator) {
			values[i] = text
			switch s.spec.Key[i].Type {
			case contract.Int, contract.Long:
				values[i], _ = strconv.ParseInt(text, 10, 64) // the parser spelt it
			case contract.Boolean:
				values[i] = text == "true"
			default:
			}
		}
		a, _, err := s.query(ctx, db, asStored, 2, values)
		if isAboutQuery(err) { // it is the key's fault only if the file and its tables are still there
			a = refusal("SQLite cannot run the query with this key")
			_, _, err = s.query(ctx, db, asStored, 0, make([]any, len(values)))
		}
		if err != nil {
			return s.explain(err)
		}
		found(key, a)
	}
	return nil
}

func (s sqliteFile) query(ctx context.Context, db *sql.DB, columns string, limit int, values []any) (a Answer, names []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, s.spec.Timeout)
	defer cancel()
	rows, err := db.QueryContext(ctx, fmt.Sprintf("select %s from (%s\n) limit %d", columns, s.spec.SQL.Query, limit), values...)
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
	object, isUTF8 := map[string]any{}, true
	for i, name := range names {
		object[name] = s.asWanted(name, *cells[i].(*any))
		text, _ := object[name].(string)
		isUTF8 = isUTF8 && utf8.ValidString(text) // or Marshal would replace its bytes
	}
	if a.JSON, err = json.Marshal(object); err != nil || !isUTF8 { // the error is for an infinity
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
			return f.Type == t && slices.ContainsFunc(f.From, func(path contract.Path) bool {
				return len(path) == 1 && path[0].Key == column
			})
		})
	}
	switch v := cell.(type) {
	case int64:
		if (v == 0 || v == 1) && isReadAs(contract.Boolean) {
			return v == 1
		}
	case string:
		if day, isMidnight := strings.CutSuffix(v, " 00:00:00"); isMidnight && isReadAs(contract.Date) {
			return day
		}
	}
	return cell
}
