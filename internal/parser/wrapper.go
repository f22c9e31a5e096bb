package parser

import (
	"bytes"
	"regexp"
	"strings"

	"github.com/sluice/sluice/internal/base/jsonscan"
	"github.com/sluice/sluice/internal/contract"
)

// This file keeps, for `unknown: keep`, what a wrapper has beside its events.

const (
	wrapperKey = "_wrapper"
	// Each event gets a copy of the wrapper's keys, until the copies are copyFactor times the record, or maxCopiedBytes.
	copyFactor, maxCopiedBytes = 32, 64 << 20
	// OmittedWrapper is what the later events of such a record get, and the others of one that an event was erased from.
	OmittedWrapper = `{"_omitted":true}`
	// maxKnownKeys bounds the cache of a sender's keys.
	maxKnownKeys = 1000
)

// wrapperKeys is the rest of the wrapper in hand.
type wrapperKeys struct {
	// text is JSON, or empty if the wrapper has only its events.
	text string
	// room is how many bytes of copies the record's events may still get.
	room int

	scratch []byte
	// isSecret remembers the verdict on each key, since a stream's wrappers are much alike.
	isSecret map[string]bool
}

// read takes a wrapper whose events are at a path.
func (w *wrapperKeys) read(data []byte, root jsonscan.Value, events contract.Path) {
	w.room = min(copyFactor*len(data), maxCopiedBytes)
	rest, found := w.appendRest(w.scratch[:0], data, root, events)
	w.scratch = rest
	if !found {
		w.text = ""
	} else if w.text != string(rest) {
		w.text = string(rest)
	}
}

// charge counts one copy.
func (w *wrapperKeys) charge() {
	w.room -= len(w.text)
	if w.room < 0 && len(w.text) > len(OmittedWrapper) {
		w.text = OmittedWrapper
	}
}

// appendRest appends a value less its credentials and less the events, if a path leads to them. Nothing may be left of it.
func (w *wrapperKeys) appendRest(out, data []byte, v jsonscan.Value, events contract.Path) (_ []byte, found bool) {
	switch {
	case events != nil && len(events) == 0, v.Kind == jsonscan.String && isSecretText(v.In(data)):
		return out, false
	case v.Kind < jsonscan.Array:
		return append(out, v.In(data)...), true
	case v.Kind == jsonscan.Object && w.isSecretPair(data, v):
		return out, false
	}
	start, isEmpty := len(out), true
	out = append(out, data[v.Start])
	item := func(step contract.Step, v jsonscan.Value) (kept bool) {
		var within contract.Path
		if events != nil && events[0] == step {
			within = events[1:]
		}
		out, kept = w.appendRest(out, data, v, within)
		if kept {
			out, isEmpty = append(out, ','), false
		}
		return kept
	}
	if v.Kind == jsonscan.Array {
		for index, element := range jsonscan.Elements(data, v) {
			if !item(contract.Step{Index: index, IsIndex: true}, element) {
				out = append(out, "null,"...)
			}
		}
	} else {
		for quoted, member := range jsonscan.Members(data, v) {
			key, _ := quoted.Text(data, new([]byte))
			before := len(out)
			out = append(append(out, quoted.In(data)...), ':')
			if w.isSecretKey(key) || !item(contract.Step{Key: string(key)}, member) {
				out = out[:before]
			}
		}
	}
	if isEmpty && events != nil {
		return out[:start], false
	}
	return append(bytes.TrimSuffix(out, []byte(",")), data[v.End-1]), true
}

// isSecretPair knows a header that is spelled as an object: {"name": "Authorization", "value": "..."}.
func (w *wrapperKeys) isSecretPair(data []byte, object jsonscan.Value) bool {
	members, namesSecret, hasValue := 0, false, false
	for quoted, member := range jsonscan.Members(data, object) {
		members++
		switch key := quoted.In(data); {
		case members > 2:
			return false
		case bytes.EqualFold(key, []byte(`"value"`)):
			hasValue = true
		case member.Kind == jsonscan.String && (bytes.EqualFold(key, []byte(`"name"`)) || bytes.EqualFold(key, []byte(`"key"`))):
			namesSecret = w.isSecretKey(data[member.Start+1 : member.End-1])
		}
	}
	return namesSecret && hasValue
}

var (
	wordInKey = regexp.MustCompile(`\p{Lu}?\p{Ll}+|\p{Lu}+`)
	// secretWords is for a key's words in lower case, with spaces between them. A plain `key` is a record's, not a credential.
	secretWords = regexp.MustCompile(`secret|passw(or)?d|passphrase|passcode|credential|authori[sz]ation|authentication|cookie|signature|` +
		`token( |$)|(write|api|access|private|auth|license|signing|encryption|account|app|client|master|shared|subscription|functions|ingest) ?keys?\b|` +
		`\b(auth|pass|pwd|jwt|bearer|hmac|sig|otp|csrf|xsrf|dsn|assertion|receipt handle|verif hash)\b`)
	// secretTexts are HTTP's schemes, a JWT, a URL with a password or a signed query, and a private key.
	secretTexts = regexp.MustCompile(`^"(?i:bearer \S{8,}"|basic [a-z0-9+/\\]{8,}=*")|eyJ[\w-]{8,}\.eyJ[\w-]+\.|:\\?/\\?/[^/\s:@]*:[^/\s@]+@|` +
		`(?:[?&]|\\u0026)(?i:[\w-]*(?:token|secret|password|signature|api_?key|write_?key)|sig|key)=|PRIVATE KEY-----`)
)

func (w *wrapperKeys) isSecretKey(key []byte) bool {
	isSecret, isKnown := w.isSecret[string(key)]
	if isKnown {
		return isSecret
	}
	if w.isSecret == nil || len(w.isSecret) >= maxKnownKeys {
		w.isSecret = map[string]bool{}
	}
	isSecret = secretWords.MatchString(strings.ToLower(strings.Join(wordInKey.FindAllString(string(key), -1), " ")))
	if len(key) <= maxKeyInPath {
		w.isSecret[string(key)] = isSecret
	}
	return isSecret
}

// isSecretText takes a string with its quotes. Most lack what any of the patterns needs, and are spared them.
func isSecretText(quoted []byte) bool {
	mayBe := quoted[1]|0x20 == 'b' || bytes.ContainsAny(quoted, "@=") || bytes.Contains(quoted, []byte(".eyJ")) ||
		bytes.Contains(quoted, []byte("-----"))
	return mayBe && secretTexts.Match(quoted)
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
