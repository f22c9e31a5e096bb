package parser

import (
	"bytes"
	"math"
	"slices"

	"github.com/sluice/sluice/internal/base/jsonscan"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/parser/value"
)

// This file keeps what a wrapper has beside its events: for the fields that read it, for dead letters, and for `unknown: keep`.

const (
	wrapperKey = "_wrapper"
	// Each event gets a copy of the wrapper's keys, until the copies are copyFactor times the record, or maxCopiedBytes.
	copyFactor, maxCopiedBytes = 32, 64 << 20
	// omittedKey marks the copy that the later events of such a record get, and the others of one that an event was erased from.
	omittedKey = `"_omitted":true`
	// Omitted is such a copy, if no field reads the wrapper.
	Omitted = "{" + omittedKey + "}"
	// maxKnownKeys bounds the cache of a sender's keys.
	maxKnownKeys = 1000
)

// wrapperKeys is the rest of the wrapper in hand.
type wrapperKeys struct {
	// events is the envelope's path, and needed has those that fields read.
	events contract.Path
	needed []contract.Path
	// data is the wrapper, until text has been made of it.
	data []byte
	// text is JSON, or empty if the wrapper has only its events.
	text string
	// room is how many bytes of copies the record's events may still get.
	room int
	// isCopied is set if the event in hand has got one.
	isCopied bool

	// read has only the needed values. The finder has scanned it if isScanned is set.
	read      []byte
	finder    *jsonscan.Finder
	isScanned bool

	scratch []byte
	// isSecret remembers the verdict on each key, since a stream's wrappers are much alike.
	isSecret map[string]bool
}

func newWrapperKeys(c *contract.Contract) wrapperKeys {
	w := wrapperKeys{needed: c.WrapperPaths(), finder: jsonscan.NewFinder()}
	if c.Envelope != nil {
		w.events = *c.Envelope
	}
	return w
}

// open takes a wrapper, which is valid JSON.
func (w *wrapperKeys) open(data []byte) {
	w.data, w.room, w.isScanned = data, min(copyFactor*len(data), maxCopiedBytes), false
	w.read = AppendOnly(w.read[:0], data, w.needed)
}

// restore takes the copy that a dead letter has.
func (w *wrapperKeys) restore(text string) {
	w.data, w.text, w.read, w.isScanned = nil, text, w.read[:0], false
	if w.needed != nil && jsonscan.Valid([]byte(text)) {
		w.read = append(w.read, text...)
	}
}

// rest returns the copy for the event in hand. Most events need none, so it is made when the first does.
func (w *wrapperKeys) rest() string {
	if w.isCopied = true; w.data == nil {
		return w.text
	}
	rest, _ := w.appendRest(w.scratch[:0], w.data, rootOf(w.data), w.events, w.needed)
	if w.scratch, w.data = rest, nil; w.text != string(rest) {
		w.text = string(rest)
	}
	return w.text
}

func rootOf(data []byte) jsonscan.Value {
	return jsonscan.ValueAt(data, len(data)-len(bytes.TrimPrefix(data, []byte(jsonscan.BOM))))
}

// charge counts the copy that an event has got, if any.
func (w *wrapperKeys) charge() {
	if w.isCopied {
		w.room, w.isCopied = w.room-len(w.text), false
	}
	if w.room < 0 {
		w.room = math.MaxInt
		w.omit()
	}
}

// omit leaves the copies only what fields read.
func (w *wrapperKeys) omit() {
	if w.rest() != "" {
		w.text = omitted(w.read)
	}
	w.isCopied = false
}

func omitted(read []byte) string {
	switch {
	case len(read) == 0:
		return Omitted
	case read[0] != '{':
		return string(read)
	}
	return "{" + omittedKey + "," + string(read[1:])
}

// OmittedWrapper returns what is left of the copy of a wrapper without all that no field reads.
func OmittedWrapper(c *contract.Contract, wrapper []byte) string {
	if !jsonscan.Valid(wrapper) {
		return Omitted
	}
	return omitted(AppendOnly(nil, wrapper, c.WrapperPaths()))
}

func (w *wrapperKeys) locate(path contract.Path) *locator {
	w.isScanned = false
	return new(newLocator(w.finder, path))
}

// valueAt returns a value that is neither absent nor null, with the text that it is in.
func (w *wrapperKeys) valueAt(l *locator) (data []byte, v jsonscan.Value, lack *value.Mismatch) {
	if len(w.read) == 0 {
		return nil, v, missing
	}
	if !w.isScanned {
		w.finder.Scan(w.read)
		w.isScanned = true
	}
	switch v, _, lack = l.follow(); {
	case lack == nil && v.Kind == jsonscan.Absent:
		lack = missing
	case lack == nil && v.Kind == jsonscan.Null:
		lack = null
	}
	return w.read, v, lack
}

// within returns the rest of each path that begins with a step.
func within(paths []contract.Path, step contract.Step) (rests []contract.Path) {
	for _, path := range paths {
		if len(path) > 0 && path[0] == step {
			rests = append(rests, path[1:])
		}
	}
	return rests
}

func endsHere(paths []contract.Path) bool {
	return slices.ContainsFunc(paths, func(path contract.Path) bool { return len(path) == 0 })
}

// AppendOnly appends valid JSON with nothing but its values at some paths. It appends nothing if it has none of them.
func AppendOnly(out, data []byte, paths []contract.Path) []byte {
	if paths != nil {
		out, _ = appendOnly(out, data, rootOf(data), paths)
	}
	return out
}

func appendOnly(out, data []byte, v jsonscan.Value, paths []contract.Path) (_ []byte, found bool) {
	switch {
	case paths == nil:
		return out, false
	case endsHere(paths) || v.Kind < jsonscan.Array:
		return append(out, v.In(data)...), true
	}
	return appendItems(out, data, v, false, func(out []byte, step contract.Step, item jsonscan.Value) ([]byte, bool) {
		return appendOnly(out, data, item, within(paths, step))
	})
}

// appendItems appends an object or array with the items that keep appends. In an array, null holds the place of the others.
func appendItems(
	out, data []byte, v jsonscan.Value, keepsEmpty bool, keep func([]byte, contract.Step, jsonscan.Value) ([]byte, bool),
) (_ []byte, found bool) {
	start, kept := len(out), false
	out = append(out, data[v.Start])
	if v.Kind == jsonscan.Array {
		for index, element := range jsonscan.Elements(data, v) {
			if out, kept = keep(out, contract.Step{Index: index, IsIndex: true}, element); !kept {
				out = append(out, "null"...)
			}
			out, found = append(out, ','), found || kept
		}
	} else {
		for quoted, member := range jsonscan.Members(data, v) {
			key, _ := quoted.Text(data, new([]byte))
			before := len(out)
			if out, kept = keep(append(append(out, quoted.In(data)...), ':'), contract.Step{Key: string(key)}, member); kept {
				out, found = append(out, ','), true
			} else {
				out = out[:before]
			}
		}
	}
	if !found && !keepsEmpty {
		return out[:start], false
	}
	return append(bytes.TrimSuffix(out, []byte(",")), data[v.End-1]), true
}

// appendRest appends a value less the events, if a path leads to them, and less the credentials that no field reads.
// Nothing may be left of it.
func (w *wrapperKeys) appendRest(out, data []byte, v jsonscan.Value, events contract.Path, needed []contract.Path) ([]byte, bool) {
	switch {
	case events != nil && len(events) == 0:
		return out, false
	case endsHere(needed), v.Kind == jsonscan.String && isSecretText(v.In(data)), v.Kind == jsonscan.Object && w.isSecretPair(data, v):
		return appendOnly(out, data, v, needed)
	case v.Kind < jsonscan.Array:
		return append(out, v.In(data)...), true
	}
	return appendItems(out, data, v, events == nil, func(out []byte, step contract.Step, item jsonscan.Value) ([]byte, bool) {
		var inner contract.Path
		if events != nil && events[0] == step {
			inner = events[1:]
		}
		if !step.IsIndex && w.isSecretKey([]byte(step.Key)) {
			return appendOnly(out, data, item, within(needed, step))
		}
		return w.appendRest(out, data, item, inner, within(needed, step))
	})
}

// appendWrapper adds a wrapper's keys to the object of an event's unread keys, which may be empty text.
func appendWrapper(unread []byte, wrapper string) []byte {
	key := wrapperKey
	if len(unread) == 0 {
		unread = append(unread, '{')
	} else {
		for hasKey(unread, key) { // the event's own keeps its name
			key = "_" + key
		}
		unread[len(unread)-1] = ','
	}
	unread = append(jsonscan.AppendQuoted(unread, []byte(key)), ':')
	return append(append(unread, wrapper...), '}')
}

// WrapperIn finds the copy of a wrapper in a fact's unread keys, which must be valid JSON.
func WrapperIn(unread []byte) (wrapper jsonscan.Value, ok bool) {
	object := jsonscan.ValueAt(unread, 0)
	if object.Kind != jsonscan.Object {
		return wrapper, false
	}
	for quoted, member := range jsonscan.Members(unread, object) { // it is the last
		wrapper, ok = member, bytes.HasSuffix(quoted.In(unread), []byte(wrapperKey+`"`))
	}
	return wrapper, ok
}

func hasKey(object []byte, key string) bool {
	if !bytes.Contains(object, []byte(key)) {
		return false
	}
	for quoted := range jsonscan.Members(object, jsonscan.ValueAt(object, 0)) {
		if text, _ := quoted.Text(object, new([]byte)); string(text) == key {
			return true
		}
	}
	return false
}
