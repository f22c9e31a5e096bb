package httpio

import (
	"bytes"
	"encoding/base64"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

var (
	// credentialName goes by a name's last word before any version, so X-Auth-Token matches and X-Auth-User does not.
	credentialName = regexp.MustCompile(`(` +
		`authorization|authentication|cookie|token|secret|password|passwd|passphrase|credentials?|jwt|bearer|assertion|` +
		`signature|hmac|csrf|xsrf|verif-hash|oidc-data|(^|[-_])(o?auth|sig|t?otp|pass|pwd)|` +
		`(api|app|access|auth|secret|private|signing|subscription|functions|license|write|session|webhook)[-_]?key` +
		`)([-_]?(v?\d+|sha\d+|ed25519|base64|hex))*$`)
	// plainToken matches the tokens that only name a request.
	plainToken = regexp.MustCompile(`(idempotency|deduplication|correlation|continuation|page)[-_]?token$`)
)

// isCredentialName reports whether a header, named in lower case, exists to prove who its sender is.
func isCredentialName(name string) bool {
	return credentialName.MatchString(name) && !plainToken.MatchString(name)
}

// holdsCredential reports whether a value has a JWT, or what an Authorization header would hold.
func holdsCredential(value string) bool {
	previous := ""
	for word := range strings.FieldsFuncSeq(value, isSeparator) {
		if isJWT(word) || isAuthorization(previous, word) {
			return true
		}
		previous = word[strings.LastIndexByte(word, '=')+1:]
	}
	return false
}

func isSeparator(r rune) bool {
	switch r {
	case ' ', '\t', ',', ';', ':', '"', '\'', '(', ')':
		return true
	}
	return false
}

// isJWT looks for a JSON object in base64, with two more parts after it.
func isJWT(word string) bool {
	_, rest, found := strings.Cut(word, "eyJ")
	return found && strings.Count(rest, ".") >= 2
}

func isAuthorization(scheme, parameter string) bool {
	is := func(name string) bool { return len(scheme) == len(name) && strings.EqualFold(scheme, name) }
	switch {
	case is("Basic"): // "Basic plan" is no credential
		decoded, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(parameter, "="))
		isBinary := bytes.ContainsFunc(decoded, func(r rune) bool { return r == unicode.ReplacementChar || unicode.IsControl(r) })
		return err == nil && (!isBinary || bytes.ContainsRune(decoded, ':'))
	case is("Digest"), is("OAuth"):
		return strings.Contains(parameter, "=")
	}
	return is("Bearer") || is("Negotiate") || is("NTLM") || is("AWS4-HMAC-SHA256")
}

// minSecretBytes keeps a secret that is only a short word from matching values by chance.
const minSecretBytes = 8

// holdsSecret reports whether a value repeats one of the receiver's own secrets.
func holdsSecret(value []byte, secrets [][]byte) bool {
	return slices.ContainsFunc(secrets, func(secret []byte) bool {
		return len(secret) >= minSecretBytes && bytes.Contains(value, secret)
	})
}

// addressWords are in the names of the headers in which browsers and proxies repeat a URL.
var addressWords = []string{"referer", "uri", "url", "path", "location"}

// withoutURLSecrets takes the user, the password, the query and the fragment out of a URL.
func withoutURLSecrets(name, value string) string {
	if at := strings.IndexAny(value, "?#"); at >= 0 {
		namesAddress := slices.ContainsFunc(addressWords, func(word string) bool { return strings.Contains(name, word) })
		if namesAddress || value[0] == '/' || strings.Contains(value[:at], "://") {
			value = withoutUsers(value)
			return value[:strings.IndexAny(value+"?", "?#")]
		}
	}
	return withoutUsers(value)
}

// withoutUsers takes USER:PASSWORD@ out of each URL in a value.
func withoutUsers(value string) string {
	if !strings.Contains(value, "@") {
		return value
	}
	parts := strings.Split(value, "://")
	for i := 1; i < len(parts); i++ {
		url, _, _ := strings.Cut(parts[i], " ")
		authority := url[:strings.IndexAny(url+"/", "/?#")]
		_, port, _ := strings.Cut(authority[strings.LastIndexAny(authority, "]@")+1:], ":")
		if strings.Trim(port, "0123456789") != "" { // that is no port, but a password with an unescaped / in it
			authority = url
		}
		parts[i] = parts[i][strings.LastIndexByte(authority, '@')+1:]
	}
	return strings.Join(parts, "://")
}
