package growth

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/parser"
	"github.com/sluice/sluice/internal/stream/ledger"
)

const (
	// claimsKey is the ledger's property with its Claims.
	claimsKey = "sluice.route-tables"
	// madeForKey is the property of a table that was made on demand. It has the UUID of the ledger that claimed it.
	madeForKey = "sluice.made-for"
)

// Claims has the tables that a stream makes on demand, each with the first values that picked it. One may be yet to be made.
type Claims map[string][]string

// ClaimsIn returns those of a ledger, which may be nil.
func ClaimsIn(ledger *lake.Table) Claims {
	claims := Claims{}
	if ledger != nil {
		_ = json.Unmarshal([]byte(ledger.Properties()[claimsKey]), &claims) // most streams have none
	}
	return claims
}

// Properties returns those with which a ledger keeps the claims.
func (claims Claims) Properties() iceberg.Properties {
	text, _ := json.Marshal(claims) // it holds only strings
	return iceberg.Properties{claimsKey: string(text)}
}

// IsMadeFor reports whether a table was made on demand by the stream whose ledger has a UUID.
func IsMadeFor(t *lake.Table, ledgerUUID string) bool {
	return ledgerUUID != "" && t.Properties()[madeForKey] == ledgerUUID
}

// IsMadeForOther reports whether a table was made on demand by another stream than that of a ledger, which may be nil.
func IsMadeForOther(t, ledger *lake.Table) bool {
	return t != nil && t.Properties()[madeForKey] != "" && (ledger == nil || !IsMadeFor(t, ledger.UUID()))
}

// KnowClaims takes in those of a version of the ledger.
func (c *Catalog) KnowClaims(claims Claims) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.claims, c.claimsRead = claims, time.Now()
}

// claim returns the requests that may go on, and the UUID of the ledger, which in a dry run need not exist.
func (c *Catalog) claim(ctx context.Context, requests []*parser.Request) (granted []*parser.Request, owner string, err error) {
	if !slices.ContainsFunc(requests, func(r *parser.Request) bool { return r.Values != nil }) {
		return requests, "", nil
	}
	for range mostRaces {
		t, err := c.Lake.Find(ctx, c.Ledger)
		if err != nil || t == nil && !c.IsDryRun {
			return nil, "", cmp.Or(err, Dropped(c.Ledger))
		} else if t != nil {
			owner = t.UUID()
		}
		before := ClaimsIn(t)
		if c.IsDryRun {
			c.mu.Lock()
			maps.Copy(before, c.claims)
			c.mu.Unlock()
		}
		claims := maps.Clone(before)
		if granted, err = c.grant(ctx, requests, claims, owner); err != nil {
			return nil, "", err
		}
		if !c.IsDryRun && !maps.EqualFunc(before, claims, slices.Equal) {
			// A commit of properties alone would be no compare-and-swap.
			properties := ledger.Stamped(t, claims.Properties())
			err = t.Commit(ctx, lake.Change{Properties: func(*table.Snapshot) iceberg.Properties { return properties }})
		}
		if err == nil {
			c.KnowClaims(claims)
		}
		if !errors.Is(err, table.ErrCommitFailed) {
			return granted, owner, err
		}
	}
	return nil, "", fmt.Errorf("cannot claim a table in %s, since others keep changing it", c.Ledger)
}

// CurrentOfKey is the property of a current state that names its fact table.
const CurrentOfKey = "sluice.current-of"

// isTaken reports whether another owner has a fact table's name, or that of its mirror.
func (c *Catalog) isTaken(ctx context.Context, own *contract.Contract, claims Claims, owner string) (bool, error) {
	if own.Mirror != nil && (claims[own.MirrorOf(own.Tables.Facts)] != nil || claims[own.ChangesOf(own.Tables.Facts)] != nil) {
		return true, nil // the database has both orders and orders_changes
	}
	t, err := c.Lake.Find(ctx, own.Tables.Facts)
	if t != nil || err != nil || own.Mirror == nil {
		return t != nil && !IsMadeFor(t, owner), err
	}
	mirror, err := c.Lake.Find(ctx, own.MirrorOf(own.Tables.Facts))
	return mirror != nil && mirror.Properties()[CurrentOfKey] != own.Tables.Facts, err
}

// grant adds to claims, in the order of the requests, as far as their limit allows and no other owner has the table.
func (c *Catalog) grant(ctx context.Context, requests []*parser.Request, claims Claims, owner string) (granted []*parser.Request, _ error) {
	for _, r := range requests {
		name := r.Contract.Tables.Facts
		if r.Values != nil && claims[name] == nil {
			if len(claims) >= r.MaxTables {
				continue
			}
			isTaken, err := c.isTaken(ctx, r.Contract, claims, owner)
			if err != nil {
				return nil, err
			} else if isTaken {
				c.Know(name, parser.TableState{Refusal: failure.CodeTaken})
				continue
			}
		}
		for _, value := range r.Values {
			if state := (parser.TableState{Values: claims[name]}); state.Lacks(value) {
				claims[name] = append(slices.Clip(claims[name]), value)
			}
		}
		granted = append(granted, r)
	}
	return granted, nil
}
