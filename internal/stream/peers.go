package stream

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/stream/growth"
	"github.com/sluice/sluice/internal/stream/ledger"
)

// Streams with `dedupe` that share a fact table are peers. Each decides in a ledger of its own, so
// two could decide on one key at once. To rule that out, a commit goes in this order:
//
//  1. It reads its own ledger.
//  2. It finishes each peer's last entry in the fact table, and adds an empty snapshot to the peer's ledger.
//  3. It compares its units with the fact table.
//  4. It appends its entry, on the condition that its own ledger has not moved since step 1.
//
// Of two commits that overlap, one sees the other's facts in step 3, or has its ledger moved by the
// other's step 2 and begins again. No lock is held, so a killed process holds nobody up.

// peerPrefix, with a ledger's UUID, is a property of the fact table that names a stream with `dedupe`.
const peerPrefix = "sluice.dedupe."

type peerName struct {
	Stream string `json:"stream"`
	Ledger string `json:"ledger"`
}

// orderWithPeers is step 2. Once it returns nil, each fact table in hand has all that a peer has decided.
func (c *committer) orderWithPeers(ctx context.Context) error {
	names := slices.DeleteFunc(c.tables(), func(name string) bool {
		return !slices.ContainsFunc(c.units, func(u *unit) bool { return u.hasDedupedFacts(name) })
	})
	if err := cmp.Or(growth.SideBySide(len(names), func(i int) error { return c.joinPeers(ctx, c.lastSeen(names[i])) })...); err != nil {
		return err
	}
	c.hasPeers = false
	for _, name := range names {
		peers := c.peersIn(c.lastSeen(name))
		c.hasPeers = c.hasPeers || len(peers) > 0
		for _, uuid := range slices.Sorted(maps.Keys(peers)) {
			if err := c.fence(ctx, c.lastSeen(name), uuid, peers[uuid]); err != nil {
				return err
			}
		}
	}
	return nil
}

// joinPeers names the stream in a fact table before its first commit with `dedupe`. It returns errReload if it wrote.
func (s *Stream) joinPeers(ctx context.Context, facts *lake.Table) error {
	key := peerPrefix + s.ledger.Table.UUID()
	if facts.Properties()[key] != "" {
		return nil
	}
	text, _ := json.Marshal(peerName{s.Contract.Name, s.Contract.Ledger()}) // it holds only strings
	if err := facts.SetProperties(ctx, iceberg.Properties{key: string(text)}); err != nil {
		return err
	}
	return errReload
}

// peersIn lists the other streams that a commit must be ordered with, by the UUIDs of their ledgers.
func (c *committer) peersIn(facts *lake.Table) map[string]peerName {
	peers := map[string]peerName{}
	for key, text := range facts.Properties() {
		var name peerName
		uuid, isPeer := strings.CutPrefix(key, peerPrefix)
		if isPeer && uuid != c.ledger.Table.UUID() && json.Unmarshal([]byte(text), &name) == nil {
			peers[uuid] = name
		}
	}
	return peers
}

func (c *committer) fence(ctx context.Context, facts *lake.Table, uuid string, name peerName) error {
	table, err := c.lake.Find(ctx, name.Ledger)
	if table == nil || table.UUID() != uuid {
		return err // that stream is gone, and decides nothing
	}
	peer := c.peers[uuid]
	if peer == nil {
		tables := contract.Tables{DeadLetters: table.Properties()[ledger.DeadLettersKey], Ledger: name.Ledger}
		peer = &Stream{Contract: &contract.Contract{Name: name.Stream, Tables: tables}, lake: c.lake, ledger: ledger.New()}
		c.peers[uuid] = peer
	}
	if err := peer.ledger.Read(ctx, table); err != nil {
		return err
	}
	change := peer.changeOf(facts.Name)
	if err := peer.checkTable(facts, facts.Name, change); err != nil {
		return c.orReload(ctx, table, c.orReload(ctx, facts, err))
	}
	if err := peer.apply(ctx, facts, change); err != nil {
		return err
	}
	return c.orReload(ctx, table, table.Commit(ctx, lake.Change{Summary: iceberg.Properties{"sluice.fenced-by": c.Contract.Name}}))
}

// yieldToPeers pauses at random after a lost race, so that two peers do not keep moving each other's ledger.
func (c *committer) yieldToPeers(ctx context.Context, tryTook time.Duration) {
	if !c.hasPeers {
		return
	}
	select {
	case <-time.After(rand.N(min(2*tryTook, 5*time.Second) + 1)):
	case <-ctx.Done():
	}
}
