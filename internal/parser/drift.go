package parser

import (
	"bytes"
	"cmp"
	"context"
	"math/rand/v2"
	"slices"

	"github.com/sluice/sluice/internal/base/hint"
	"github.com/sluice/sluice/internal/base/jsonscan"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/contract"
)

// driftNode is a path that events have had. The nodes make a tree, so that counting a known key builds no text.
type driftNode struct {
	path string
	// shapes is nil if no field reads the value.
	shapes []*shape
	below  map[contract.Step]*driftNode
	// like is the sibling of an optional field whose key this one may have replaced.
	like *driftNode

	// event and object number the last event and the last object that had the path.
	event, object int64
	count         int64
	looksRenamed  bool
	valueType     string
}

// driftCounter counts the keys of facts that no field reads.
type driftCounter struct {
	budget *DriftBudget
	// onlyNames is set if a key may be a private value.
	onlyNames bool
	// unread has the nodes of all routes that no field reads, and paths has their paths.
	unread []*driftNode
	paths  map[string]bool
	// stride is the mean distance between the facts that are looked at, and wait how many pass before the next.
	stride, wait int64
	// weight counts the facts since the last look, for which the next stands. So no count exceeds the facts'.
	weight, weightBeforeBatch int64
	event, object             int64
	scratch                   []byte
	strides                   *rand.Rand
}

// CountDrift has each tally say which keys no field has read. Under `unknown: reject` a fact has none.
func (p *Parser) CountDrift(budget *DriftBudget) {
	p.drift = &driftCounter{
		budget: budget, onlyNames: p.contract.HasPrivate(), strides: rand.New(rand.NewPCG(1, 1)), paths: map[string]bool{},
	}
}

// beginBatch may be called again for the same batch, which is then counted anew.
func (c *driftCounter) beginBatch(ctx context.Context) {
	c.stride, c.weight = driftSample, c.weightBeforeBatch
	if c.budget.allows(ctx) {
		c.stride, c.wait = 1, 0
	}
	for _, n := range c.unread {
		n.count, n.looksRenamed = 0, false
	}
}

func (c *driftCounter) endBatch(in *batch.Records, tally *batch.Tally) {
	if c.weightBeforeBatch = c.weight; c.stride == 1 {
		c.budget.spend(tally.Total().Events, len(in.Data))
	}
	for _, n := range c.unread {
		if n.count == 0 {
			continue
		}
		d := batch.Drift{Path: n.path, Count: n.count, Type: n.valueType}
		if n.looksRenamed {
			d.LooksLike = n.like.optionalField()
		}
		tally.Drift.Add(d)
	}
}

// seeDrift takes the text of a fact.
func (p *Parser) seeDrift(data []byte, root jsonscan.Value) {
	c := p.drift
	if c.weight++; c.wait > 0 {
		c.wait--
		return
	}
	c.wait = c.strides.Int64N(2*c.stride - 1) // a fixed stride could keep missing every other event
	c.event++
	if p.driftRoot == nil {
		p.driftRoot = &driftNode{path: "$", shapes: []*shape{p.withRouteKey(shapeOf(p.spec.ReadFields()))}}
	}
	if p.spec.Unknown != contract.Reject {
		c.walk(p.driftRoot, data, root)
	}
	c.weight = 0
}

// maxDriftNodes bounds the memory of many routes that each have many of the paths.
const maxDriftNodes = 20 * batch.MaxDriftPaths

func (c *driftCounter) walk(n *driftNode, data []byte, v jsonscan.Value) {
	switch {
	case n.shapes == nil:
		if n.event != c.event {
			n.event, n.count, n.valueType = c.event, n.count+c.weight, batch.Widest(n.valueType, typeOf(data, v))
		}
	case v.Kind < jsonscan.Array || !readsParts(n.shapes):
	case v.Kind == jsonscan.Array:
		for index, element := range jsonscan.Elements(data, v) {
			c.walk(c.child(n, contract.Step{Index: index, IsIndex: true}), data, element)
		}
	default:
		c.walkObject(n, data, v)
	}
}

// typeOf returns the narrowest type for a value, or nothing for a null.
func typeOf(data []byte, v jsonscan.Value) string {
	const longDigits = 18
	switch text := v.In(data); {
	case v.Kind == jsonscan.Null:
		return ""
	case v.Kind == jsonscan.Bool:
		return string(contract.Boolean)
	case v.Kind == jsonscan.String:
		return string(contract.String)
	case v.Kind == jsonscan.Number && bytes.ContainsAny(text, ".eE"):
		return string(contract.Double)
	case v.Kind == jsonscan.Number && len(text) <= longDigits:
		return string(contract.Long)
	}
	return string(contract.JSON)
}

func (c *driftCounter) walkObject(n *driftNode, data []byte, object jsonscan.Value) {
	c.object++
	number := c.object
	var suspects []*driftNode
	for quoted, member := range jsonscan.Members(data, object) {
		key, _ := quoted.Text(data, &c.scratch)
		child := n.below[contract.Step{Key: string(key)}]
		if child == nil {
			child = c.child(n, contract.Step{Key: string(key)})
		}
		child.object = number
		if child.like != nil {
			suspects = append(suspects, child)
		}
		c.walk(child, data, member)
	}
	for _, s := range suspects {
		s.looksRenamed = s.looksRenamed || s.like.object != number
	}
}

// The steps that stand for all positions and all keys which have no node of their own.
var anyIndex, anyKey = contract.Step{Index: -1, IsIndex: true}, contract.Step{Index: -1}

// child returns the node of a step. Positions, a map's keys, and keys beyond the limit share one.
func (c *driftCounter) child(n *driftNode, step contract.Step) *driftNode {
	if known := n.below[step]; known != nil {
		return known
	}
	isRead := slices.ContainsFunc(n.shapes, func(s *shape) bool { return s.parts[step] != nil })
	isData := slices.ContainsFunc(n.shapes, func(s *shape) bool { return s.each != nil })
	isData = isData || c.onlyNames && !failure.IsName(step.Key)
	var spelt string
	switch {
	case !isRead && step.IsIndex:
		step, spelt = anyIndex, "[]"
	case !isRead && (isData || len(step.Key) > maxKeyInPath || len(c.paths) >= batch.MaxDriftPaths || len(c.unread) >= maxDriftNodes):
		step, spelt = anyKey, failure.AnyKey
	default:
		spelt = step.String()
	}
	if known := n.below[step]; known != nil {
		return known
	}
	child := &driftNode{path: n.path + spelt, shapes: below(n.shapes, step)}
	if n.below == nil {
		n.below = map[contract.Step]*driftNode{}
	}
	n.below[step] = child
	if child.shapes == nil {
		c.unread, child.like = append(c.unread, child), c.optionalLike(n, step.Key)
		c.paths[child.path] = true
	}
	return child
}

// optionalLike returns the node of an optional field below n whose key is much like another, or nil.
func (c *driftCounter) optionalLike(n *driftNode, key string) (like *driftNode) {
	for _, s := range n.shapes {
		for step, part := range s.parts {
			if part.optionalField != "" && hint.AreAlike(step.Key, key) {
				if sibling := c.child(n, step); like == nil || sibling.path < like.path {
					like = sibling
				}
			}
		}
	}
	return like
}

func (n *driftNode) optionalField() (name string) {
	for _, s := range n.shapes {
		name = cmp.Or(name, s.optionalField)
	}
	return name
}
