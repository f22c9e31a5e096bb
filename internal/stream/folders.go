package stream

import (
	"strings"

	"github.com/sluice/sluice/internal/contract"
)

// SideFolder returns the URI of a folder for the stream's files that are in no table.
// It is outside the tables' folders if there is a warehouse, and has a name that Spark's orphan cleanup passes over.
func SideFolder(warehouse string, c *contract.Contract, kind string) string {
	return warehouse + "/_" + kind + "/" + c.QualifiedName()
}

// OversizeFolder returns the folder of the files in payload_ref.
// A rebuilt stream shares other side folders with its original, but not this.
func OversizeFolder(warehouse string, c *contract.Contract) string {
	return warehouse + "/_oversize/" + strings.TrimSuffix(c.Ledger(), "_ledger")
}
