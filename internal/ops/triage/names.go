package triage

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice/sluice/internal/contract"
)

// vague are names that say nothing of whose they are.
var vague = []string{
	"id", "key", "name", "type", "kind", "value", "code", "status", "state", "time", "date", "count", "url", "title", "text", "data",
}

// neutral are names of objects that only gather an event's own keys.
// Within any other, such as referrer or previous, a key may be someone else's.
var neutral = []string{
	"data", "payload", "body", "event", "properties", "props", "attributes", "attrs", "context", "ctx", "meta", "metadata",
	"detail", "details", "fields", "params", "info", "extra", "header", "headers", "message", "record", "traits",
}

func isNeutral(parents contract.Path) bool {
	return !slices.ContainsFunc(parents, func(step contract.Step) bool { return !slices.Contains(neutral, plainly(step.Key)) })
}

// isTwin reports whether a path names a field, but for case, separators and neutral objects around it.
func isTwin(at contract.Path, field *contract.Field) bool {
	from := field.From[0]
	whole, name := plainPath(at), plainly(at[len(at)-1].Key)
	isClear := !slices.Contains(vague, name) && isNeutral(at[:len(at)-1])
	isNamed := func(as string) bool { return whole == as || isClear && name == as }
	switch leaf := plainly(from[len(from)-1].Key); {
	case isNamed(plainPath(from)):
		return true
	case name == leaf: // a country need not be shipping.country, even if the column has that name
		return isNeutral(from[:len(from)-1]) && (isClear || whole == plainly(field.Name))
	}
	if field.Name == "" || !isNamed(plainly(field.Name)) {
		return false
	}
	_, units, isSameThing := conversion(at[len(at)-1].Key, field)
	return isSameThing && units == "" && !refines(from[len(from)-1].Key, field.Name)
}

var noSeparators = strings.NewReplacer("_", "", "-", "", ".", "", " ", "")

// plainly is a name without its case and the separators within it. Any other sign counts: _id is not id, nor tax% tax.
func plainly(name string) string {
	words := strings.TrimLeft(name, "_-. ")
	return name[:len(name)-len(words)] + strings.ToLower(noSeparators.Replace(words))
}

func plainPath(path contract.Path) (text string) {
	for _, step := range path {
		text += plainly(step.Key)
		if step.IsIndex {
			text += strconv.Itoa(step.Index)
		}
	}
	return text
}

// stylesOf spells a name in each of the usual ways, always in the same order.
func stylesOf(name string) []string {
	words := wordInName.FindAllString(name, -1)
	if len(words) == 0 {
		return nil
	}
	var titled []string
	for i, word := range words {
		words[i] = strings.ToLower(word)
		letters := []rune(words[i])
		titled = append(titled, strings.ToUpper(string(letters[:1]))+string(letters[1:]))
	}
	snake := strings.Join(words, "_")
	return []string{
		name, words[0] + strings.Join(titled[1:], ""), strings.Join(titled, ""), snake, strings.ToUpper(snake), strings.Join(words, "-"),
	}
}

var wordInName = regexp.MustCompile(`\p{Lu}?\p{Ll}+|\p{Lu}+|\d+`)

// synonyms makes one word of several.
var synonyms = map[string]string{
	"ts": "time", "timestamp": "time", "datetime": "time", "at": "time", "date": "time", "uid": "user id", "uuid": "id", "customer": "user",
	"amount": "value", "amt": "value", "qty": "quantity", "num": "number", "ccy": "currency", "mail": "email",
}

func wordsOf(name string) (words []string) {
	for _, word := range wordInName.FindAllString(name, -1) {
		word = strings.ToLower(word)
		words = append(words, strings.Fields(cmp.Or(synonyms[word], word))...)
	}
	return words
}

func shareAWord(a, b string) bool {
	return slices.ContainsFunc(wordsOf(a), func(word string) bool { return slices.Contains(wordsOf(b), word) })
}
