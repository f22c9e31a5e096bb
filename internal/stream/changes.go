package stream

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/lake"
)

// noteChanges records an alteration of a table. A real run logs it at once, since a follower's summary may be months away.
func (s *Stream) noteChanges(ctx context.Context, t *lake.Table, a lake.Alteration) {
	for _, change := range a.Changes {
		s.Changes = append(s.Changes, batch.TableChange{Table: t.Name, Change: change})
		if !s.spec.IsDryRun() {
			slog.InfoContext(ctx, fmt.Sprintf("changed the table %s: %s", t.Name, change))
		}
	}
	if len(a.Added) == 0 || t == s.letters() || s.Contract.ForTable(t.Name) == nil {
		return
	}
	for _, added := range a.Added {
		if warning := renameWarning(s.Contract.ForTable(t.Name), t, added, a.Unfilled); warning != "" {
			s.Warnings = append(s.Warnings, warning)
			if !s.spec.IsDryRun() {
				slog.WarnContext(ctx, warning)
			}
		}
	}
}

// renameWarning returns "" unless a new column looks like another under a new name.
func renameWarning(own *contract.Contract, t *lake.Table, added lake.Column, unfilled []lake.Column) string {
	if now := t.RenamedTo(added.Name()); now != "" {
		return fmt.Sprintf("an engine renamed the column %s of %s to %s, so the contract's %[1]s is a new column and new rows are null in %[3]s; "+
			"to go on in that one, name the field %[3]s and give it `from: %[1]s`", added.Name(), t.Name, now)
	}
	parent := func(c lake.Column) []string { return c.Path[:len(c.Path)-1] }
	siblings := slices.DeleteFunc(slices.Clone(unfilled), func(c lake.Column) bool { return !slices.Equal(parent(c), parent(added)) })
	old := slices.IndexFunc(siblings, func(c lake.Column) bool { return readsKey(own, added.Name(), c.Name()) })
	if old >= 0 && own.Unknown == contract.Add && siblings[old].Type.Type() != added.Type.Type() { // the cure of a conflict of types
		return ""
	}
	if old < 0 {
		old = slices.IndexFunc(siblings, func(c lake.Column) bool { return c.Type.Type() == added.Type.Type() })
	}
	if old < 0 {
		return ""
	}
	return fmt.Sprintf("this looks like a rename of %s to %s in %s, but it makes two columns: old rows are null in %[2]s, and new rows in %[1]s. "+
		"For one column, give the field `renamed_from: %[1]s`, and have your engine drop %[2]s if it is there and empty",
		siblings[old].Name(), added.Name(), t.Name)
}

// readsKey reports whether a top-level field is read from a top-level key.
func readsKey(c *contract.Contract, field, key string) bool {
	i := slices.IndexFunc(c.Fields, func(f contract.Field) bool { return f.Name == field })
	return i >= 0 && slices.ContainsFunc(c.Fields[i].Paths(), func(p contract.Path) bool {
		return len(p) == 1 && strings.EqualFold(p[0].Key, key)
	})
}

// logIgnored names what the tables ask of their writers and sluice does not do.
func (s *Stream) logIgnored(ctx context.Context) {
	for _, t := range append(s.factTables(), s.letters()) {
		if ignored := t.Ignored(); ignored != nil {
			slog.WarnContext(ctx, fmt.Sprintf("sluice writes to %s without regard to %s", t.Name, strings.Join(ignored, ", ")))
		}
	}
}

// PendingRename returns a column of a fact table that the contract has renamed and no run has yet, or "".
func (s *Stream) PendingRename() string {
	for _, t := range s.factTables() {
		for _, f := range cmp.Or(s.Contract.ForTable(t.Name), &contract.Contract{}).Fields {
			if f.RenamedFrom != "" && t.HasColumn(f.RenamedFrom) && !t.HasColumn(f.Name) {
				return f.RenamedFrom
			}
		}
	}
	return ""
}
