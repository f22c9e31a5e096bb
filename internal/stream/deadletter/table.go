// Package deadletter reads a stream's dead-letter table, picks and counts its rows, and rewrites them with their outcomes.
package deadletter

import (
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/lake"
)

// Table is one version of a dead-letter table, with the rows of one stream in view.
// Its Table is nil if the table does not exist, and then it has no dead letters.
type Table struct {
	*lake.Table
	Contract *contract.Contract
	// Config says where oversize payloads are.
	Config lake.Config
}
