//go:build integration

package integration

import (
	"database/sql"
	"strconv"
	"strings"
	"testing"
)

func TestWithPostgreSQLLookups(t *testing.T) {
	s := newFixture(t)
	address := s.startPostgreSQL()
	t.Setenv("CRM_URL", address)
	t.Setenv("PGPASSWORD", postgresPassword)
	db, err := sql.Open("pgx", address)
	s.must(err)
	defer db.Close()
	_, err = db.ExecContext(t.Context(), customersSQL+"; create sequence counter")
	s.must(err)
	s.looksUpCustomers("url_env: CRM_URL")

	// A key that the database cannot take fails alone, among many in one round trip.
	s = newFixture(t)
	keys := []string{"private", "99999999999"}
	for n := range 2000 {
		keys = append(keys, strconv.Itoa(n))
	}
	in := s.write("in", keyed(keys...))
	lookup := func(query string) {
		s.contract(keyedYAML + "enrich:\n  echo: {sql: {url_env: CRM_URL, query: '" + query + "'}, key: k, fields: {n: long}}\nrules: {same: string(n) == k}\n")
	}
	lookup("select $1::int as n")
	s.ingest(2000, 2, in)
	if s.hasCodes("refused", "refused"); strings.Contains(strings.Join(s.column("dlq", "error_message"), ""), "private") {
		t.Error("a message quotes a key")
	}

	lookup("select nextval(''counter'') + length($1) + $1::int as n")
	s.fails(2, "SQLSTATE 25006", "check", in) // the transaction is read-only
	t.Setenv("CRM_URL", strings.Replace(address, "tester@", "tester:wrong@", 1))
	s.fails(2, "refuses the user, password or database in CRM_URL", "check", in)
	t.Setenv("CRM_URL", "postgresql://tester@127.0.0.1:"+s.freePort()+"/postgres")
	s.fails(1, "connection refused", "check", in, "--retry-for", "50ms")
}
