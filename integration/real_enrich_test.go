//go:build integration

package integration

import (
	"database/sql"
	"strconv"
	"strings"
	"testing"

	"github.com/sluice/sluice/integration/harness"
)

func TestWithPostgreSQLLookups(t *testing.T) {
	s := harness.NewFixture(t)
	address := startPostgreSQL(s)
	t.Setenv("CRM_URL", address)
	t.Setenv("PGPASSWORD", postgresPassword)
	db, err := sql.Open("pgx", address)
	s.Must(err)
	defer db.Close()
	_, err = db.ExecContext(t.Context(), customersSQL+"; create sequence counter")
	s.Must(err)
	looksUpCustomers(s, "url_env: CRM_URL")

	// A key that the database cannot take fails alone, among many in one round trip.
	s = harness.NewFixture(t)
	keys := []string{"private", "99999999999"}
	for n := range 2000 {
		keys = append(keys, strconv.Itoa(n))
	}
	in := s.Write("in", keyed(keys...))
	lookup := func(query string) {
		s.Contract(keyedYAML + "enrich:\n  echo: {sql: {url_env: CRM_URL, query: '" +
			query + "'}, key: k, fields: {n: long}}\nrules: {same: string(n) == k}\n")
	}
	lookup("select $1::int as n")
	s.Ingest(2000, 2, in)
	hasCodes(s, "refused", "refused")
	if strings.Contains(strings.Join(s.Column("dlq", "error_message"), ""), "private") {
		t.Error("a message quotes a key")
	}

	lookup("select nextval(''counter'') + length($1) + $1::int as n")
	s.Fails(2, "SQLSTATE 25006", "check", in) // the transaction is read-only
	t.Setenv("CRM_URL", strings.Replace(address, "tester@", "tester:wrong@", 1))
	s.Fails(2, "refuses the user, password or database in CRM_URL", "check", in)
	t.Setenv("CRM_URL", "postgresql://tester@127.0.0.1:"+freePort(s)+"/postgres")
	s.Fails(1, "connection refused", "check", in, "--retry-for", "50ms")
}
