package stream

import (
	"encoding/hex"
	"strconv"

	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/lake"
)

// secretPrefix and a hashed column's id make the property that tells its secret from another. Two secrets would make two people of one.
const secretPrefix = "sluice.hash-check."

// eachSecret visits a table's hashed columns whose secrets this process has.
func (s *Stream) eachSecret(t *lake.Table, visit func(f *contract.Field, key, check string)) {
	own := s.Contract.ForTable(t.Name)
	for i := 0; own != nil && i < len(own.Fields); i++ {
		f := &own.Fields[i]
		if f.HashWith == "" {
			continue
		}
		mac, lack := f.NewHash()
		if stored, exists := t.Schema().FindFieldByNameCaseInsensitive(f.Name); exists && lack == nil {
			mac.Write([]byte(secretPrefix))
			visit(f, secretPrefix+strconv.Itoa(stored.ID), hex.EncodeToString(mac.Sum(nil)[:8]))
		}
	}
}

func (s *Stream) checkSecrets() (err error) {
	for _, t := range s.factTables() {
		s.eachSecret(t, func(f *contract.Field, key, check string) {
			if t.Properties().Get(key, check) != check {
				err = s.Contract.Errorf(f.Line, "%s has another secret than the one that %s of %s is hashed with; set that one, or rebuild",
					f.HashWith, f.Name, t.Name)
			}
		})
	}
	return err
}

// noteSecrets adds to the properties of a commit.
func (s *Stream) noteSecrets(t *lake.Table, properties iceberg.Properties) {
	s.eachSecret(t, func(_ *contract.Field, key, check string) { properties[key] = t.Properties().Get(key, check) })
}
