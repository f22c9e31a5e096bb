// Package httpio receives POST requests into the archive.
package httpio

import (
	"net/http"

	"github.com/sluice/sluice/internal/archive"
	"github.com/sluice/sluice/internal/fault"
	"github.com/sluice/sluice/schemas/contract"
)

// Receiver takes the requests that a contract's `listen` allows.
type Receiver struct{}

// New reads the secrets. One that is not set is a mistake in the contract.
func New(c *contract.Contract) (*Receiver, error) { return nil, fault.Usagef("not built") }

// Handler answers 2xx only once the keeper has a request's records.
func (r *Receiver) Handler(keeper archive.Keeper) http.Handler { return nil }
