package stream

import (
	"encoding/json"
	"time"

	"github.com/sluice/sluice/internal/lake"
)

// Audit is the result of a follower's latest audit, which a side file keeps for the console.
type Audit struct {
	Time     time.Time `json:"time"`
	Problems []string  `json:"problems"`
}

func (s *Stream) auditFile() (lake.Storage, string, error) {
	file := SideFolder(s.spec.Lake.Warehouse, s.Contract, "alerts") + "/audit.json"
	storage, err := s.spec.Lake.StorageAt(file)
	return storage, file, err
}

// SaveAudit replaces the latest audit.
func (s *Stream) SaveAudit(a Audit) error {
	storage, file, err := s.auditFile()
	if err != nil {
		return err
	}
	encoded, _ := json.Marshal(a) // it holds only a time and texts
	return lake.Replace(storage, file, encoded)
}

// LastAudit returns nil if none can be read.
func (s *Stream) LastAudit() (a *Audit) {
	if storage, file, err := s.auditFile(); err == nil {
		encoded, _ := lake.ReadFile(storage, file)
		_ = json.Unmarshal(encoded, &a)
	}
	return a
}
