package contract

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"hash"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/base/fault"
)

// This file has the options `compute`, `hash` and `private`.

// MetaCompute is the Meta of a field with `compute`, which reads no path either.
const MetaCompute = "compute"

// Stored returns the field as its column has it.
func (f *Field) Stored() *Field {
	if f.HashWith == "" {
		return f
	}
	return &Field{Name: f.Name, Type: String, Optional: f.Optional, Line: f.Line}
}

// Clear returns the field as it is before its value is hashed.
func (f *Field) Clear() *Field {
	own := *f
	own.HashWith = ""
	return &own
}

// shortestSecret keeps a secret from being guessed, after which any known value could be looked up.
const shortestSecret = 16

// NewHash returns the HMAC of a field with `hash`.
func (f *Field) NewHash() (hash.Hash, error) {
	secret := strings.TrimSpace(os.Getenv(f.HashWith)) // one that came from a file often has its line end
	if len(secret) < shortestSecret {
		return nil, fault.Usagef("the column %s is hashed with the secret in %s, which is not set or has fewer than %d characters; "+
			"for a new table, `openssl rand -hex 32` makes one", f.Name, f.HashWith, shortestSecret)
	}
	return hmac.New(sha256.New, []byte(secret)), nil
}

// eventPath matches a path in the event as an expression spells it, and a call after that. eventStep matches one key of it.
var (
	eventPath = regexp.MustCompile(`\bevent((?:` + eventStep.String() + `)+)(\s*\()?`)
	eventStep = regexp.MustCompile(`\.\??(\w+)|\[\??["']([^"']*)["']\]`)
)

// ComputedFrom returns the paths in the event that a field's `compute` names.
func (f *Field) ComputedFrom() (paths []Path) {
	for _, match := range eventPath.FindAllStringSubmatch(f.Compute, -1) {
		var path Path
		for _, step := range eventStep.FindAllStringSubmatch(match[1], -1) {
			path = append(path, Step{Key: step[1] + step[2]})
		}
		if isCall := match[len(match)-1] != ""; isCall {
			path = path[:len(path)-1]
		}
		if len(path) > 0 {
			paths = append(paths, path)
		}
	}
	return paths
}

// IsHash reports whether a text has the form of a hashed value.
func IsHash(text []byte) bool {
	return len(text) == 2*sha256.Size && len(bytes.Trim(text, "0123456789abcdef")) == 0
}

// CheckSecrets refuses a contract whose `hash` lacks its secret.
func (c *Contract) CheckSecrets() error {
	for _, f := range c.AllFields() {
		if _, err := f.NewHash(); f.HashWith != "" && err != nil {
			return err
		}
	}
	return nil
}

// HasPrivate reports whether any column is private.
func (c *Contract) HasPrivate() bool {
	return slices.ContainsFunc(slices.Concat(c.AllFields(), c.Fields), func(f Field) bool { return f.Private })
}

func (f *Field) hasMap() bool {
	return f.Type == Map || slices.ContainsFunc(f.Parts(), func(part Field) bool { return part.hasMap() })
}

func (l *loader) checkDerived(f *Field, depth int) {
	f.Private = f.Private || f.HashWith != ""
	switch {
	case depth > 0 && (f.Private || f.Compute != ""):
		l.failf(f.Line,
			"compute, hash and private are for a top-level column; make this one, with `from`, or mark the column that holds it")
	case f.Compute != "" && (f.From != nil || f.Meta != ""):
		l.failf(f.Line, "compute takes the place of from and meta; the expression reads the event as event.KEY")
	case f.HashWith != "" && f.hasParts():
		l.failf(f.Line, "hash takes one value, and %s is a %s; hash each part in a column of its own", f.Name, f.Type)
	case f.Private && f.hasMap():
		l.failf(f.Line, "a map's keys are named in messages, so it cannot be private; give %s the type json", f.Name)
	case f.Compute != "":
		f.Meta = MetaCompute
	}
}

// holds reports whether a field has all of what another reads.
func (f *Field) holds(other *Field) bool {
	if f.Meta != "" {
		return f.Meta == other.Meta && f.Meta != MetaCompute
	}
	return slices.ContainsFunc(f.From, func(own Path) bool {
		return slices.ContainsFunc(other.From, func(p Path) bool {
			if len(own) > len(p) || !slices.Equal(own, p[:len(own)]) {
				return false
			}
			rest := &Field{From: []Path{p[len(own):]}}
			takesAll := len(own) == len(p) || f.Type == JSON || f.Of != nil
			return takesAll || slices.ContainsFunc(f.Fields, func(part Field) bool { return part.holds(rest) })
		})
	})
}

// checkPrivate refuses what would put a private value in the clear.
func (l *loader) checkPrivate() {
	for _, c := range l.contract.ByRoute() {
		for _, f := range c.EventFields() {
			if !f.Private {
				continue
			}
			if i := slices.IndexFunc(c.EventFields(), func(other Field) bool { return !other.Private && other.holds(&f) }); i >= 0 {
				l.failf(c.Fields[i].Line, "%s holds the value of %s, which is private; add `private: true` here too",
					c.Fields[i].Name, f.Name)
			}
			if routing := l.contract.Routing; routing != nil && routing.By.holds(&f) {
				l.failf(f.Line, "%s is private, so it cannot choose the route, which names tables", f.Name)
			}
			showsIt := func(p Partition) bool { return p.Column == f.Name && !strings.HasPrefix(p.Transform, "bucket") }
			if f.HashWith == "" && slices.ContainsFunc(c.Partition, showsIt) {
				l.failf(f.Line, "%s is private, and a partition's value is in the names of files; use bucket(16, %[1]s)", f.Name)
			}
		}
	}
}
