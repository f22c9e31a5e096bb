package parser

import (
	"bytes"
	"regexp"
	"strings"

	"github.com/sluice/sluice/internal/base/jsonscan"
)

// This file tells the credentials in a wrapper, which are not stored.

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
