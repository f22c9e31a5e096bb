package contract

import (
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice/sluice/internal/base/hint"
)

// SQLLookup is a query whose parameters $1, $2 and so on are a lookup's key.
type SQLLookup struct {
	// URLEnv names the variable with PostgreSQL's URL. SQLite, set instead, is a path.
	URLEnv, SQLite string `json:"-"`
	Query          string
	QueryLine      int `json:"-"`
}

// HTTPLookup is a GET request.
type HTTPLookup struct {
	// URL has a Placeholder for each column of the key, in its path or query.
	URL     string
	Headers map[string]string `json:",omitempty"`
	// HeadersEnv and QueryEnv name the variable that has each header's or parameter's value.
	HeadersEnv, QueryEnv map[string]string `json:"-"`
}

var (
	// Placeholder matches {column} in a URL.
	Placeholder = regexp.MustCompile(`\{[^{}]*\}`)

	sqlParameter = regexp.MustCompile(`(?s)'[^']*'|"[^"]*"|--[^\n]*|/\*.*?\*/|\$(\d+)`)
	urlOrigin    = regexp.MustCompile(`^https?://[^/?#]+`)
	headerName   = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)
	secretName   = regexp.MustCompile(`(?i)authorization|cookie|token$|secret|password|api[-_]?key|access[-_]?key`)
)

func (l *loader) sqlLookup(s *Lookup, e entry) {
	s.SQL = &SQLLookup{}
	entries := l.options(e.value, "sql", "sql")
	l.require(entries, e.line, "sql", "query: select tier from customers where id = $1")
	for _, option := range entries {
		switch option.key {
		case "url_env":
			s.SQL.URLEnv = l.variable(option)
		case "sqlite":
			s.SQL.SQLite = l.localFile(s, option)
		case "query":
			s.SQL.Query, s.SQL.QueryLine = strings.TrimRight(l.text(option.value, "query"), "; \t\r\n"), option.line
		}
	}
	if (s.SQL.URLEnv == "") == (s.SQL.SQLite == "") {
		l.failf(e.line, "sql needs either url_env, the variable with PostgreSQL's URL, or sqlite, a file")
	}
	var used []int
	for _, match := range sqlParameter.FindAllStringSubmatch(s.SQL.Query, -1) {
		if n, err := strconv.Atoi(match[1]); err == nil && !slices.Contains(used, n) {
			used = append(used, n)
		}
	}
	if len(used) != len(s.Key) || slices.ContainsFunc(used, func(n int) bool { return n < 1 || n > len(s.Key) }) {
		l.failf(s.SQL.QueryLine, "the query must have one parameter for each column of key, without quotes: $1 for %s, and so on",
			s.Key[0].Name)
	}
}

func (l *loader) httpLookup(s *Lookup, e entry) {
	s.HTTP = &HTTPLookup{}
	entries := l.options(e.value, "http", "http")
	l.require(entries, e.line, "http", `url: "https://api.example.com/users/{user_id}"`)
	for _, option := range entries {
		if option.key == "url" {
			s.HTTP.URL = l.lookupURL(option, s.keyNames())
			continue
		}
		values := map[string]string{}
		for _, named := range l.entries(option.value, option.key) {
			switch {
			case option.key != "query_env" && !headerName.MatchString(named.key):
				l.failf(named.line, "%q cannot be a header's name", named.key)
			case option.key != "headers":
				values[named.key] = l.variable(named)
			case secretName.MatchString(named.key):
				l.failf(named.line, "a contract travels with its job, so it must hold no secret; name a variable for %s in headers_env",
					named.key)
			default:
				values[named.key] = l.text(named.value, named.key)
			}
		}
		switch option.key {
		case "headers":
			s.HTTP.Headers = values
		case "headers_env":
			s.HTTP.HeadersEnv = values
		default:
			s.HTTP.QueryEnv = values
		}
	}
}

// lookupURL does not quote what it refuses, which may hold a secret.
func (l *loader) lookupURL(e entry, key []string) string {
	text := l.text(e.value, e.key)
	filled := Placeholder.ReplaceAllString(text, "x")
	address, err := url.Parse(filled)
	switch origin := urlOrigin.FindString(text); {
	case strings.ContainsAny(origin, "{}"):
		l.failf(e.line, "an event must not choose the host; put {column} in the path or the query")
	case origin == "" || err != nil || address.Hostname() == "" || strings.ContainsAny(filled, "{}# "):
		l.failf(e.line, "url must be like https://api.example.com/users/{user_id}")
	case address.User != nil:
		l.failf(e.line, "a contract travels with its job, so it must hold no secret; use headers_env instead")
	default:
		for name, values := range address.Query() {
			if secretName.MatchString(name) && values[0] != "x" {
				l.failf(e.line, "a contract travels with its job, so it must hold no secret; name a variable for %s in query_env", name)
			}
		}
	}
	for _, placeholder := range Placeholder.FindAllString(text, -1) {
		if name := strings.Trim(placeholder, "{}"); !slices.Contains(key, name) {
			l.failf(e.line, "%s is no column of key; %s", placeholder, hint.For(name, key))
		}
	}
	for _, name := range key {
		if !strings.Contains(text, "{"+name+"}") {
			l.failf(e.line, "the url lacks {%s}, which is in key", name)
		}
	}
	return text
}
