package infer

import (
	"regexp"
	"slices"
	"strings"
)

// This file tells from a key's name what later values may be like, since a sample shows only some.

var (
	timeName = regexp.MustCompile(
		`(?i:time|epoch|created|updated|modified|expire|(^|[^a-z])(date|ts|at|dt|when|since|until|ms)($|[^a-z]))|[a-z](At|Ts|TS|Ms|Date)$`)
	// countName matches the name of a number that may be as large as a time, and be named after one.
	countName = regexp.MustCompile(
		`(?i:duration|elapsed|latency|timeout|uptime|(^|[^a-z])(id|by|count|bytes)$)|[a-z](Id|ID|By|Count|Bytes)$`)

	wordInName = regexp.MustCompile(`\p{Lu}?\p{Ll}+|\p{Lu}+`)
	// moneyEnding finds money in a name that runs its words together, such as unitprice.
	moneyEnding = regexp.MustCompile(`(price|amount|total|cost|revenue|balance|discount)s?$`)

	moneyWords = strings.Fields(`fee tax vat value fare tip toll charge surcharge refund payment payout paid salary wage rent spend budget
		amt usd eur gbp income profit commission shipping freight credit debit deposit premium sale cash msrp mrr gmv`)
	// wholeWords name what has no fraction, even beside a word for money: price_id, amount_cents, total_items.
	wholeWords = strings.Fields(`id uid key count cnt num number no index cent minor micro nano milli item qty quantity code type status
		version year month day byte page row record result user view click visit order commit time ms`)
	measureWords = strings.Fields(`lat latitude lon lng longitude altitude ratio rate percent percentage pct weight temperature
		distance speed score rating probability confidence avg average mean`)
	// codeWords name digits that may begin with a zero.
	codeWords = strings.Fields(`zip zipcode postcode postal phone telephone msisdn ssn pin ean upc gtin isbn barcode sku`)
)

// wordsOf splits a name, in lower case and without a plural's s.
func wordsOf(key string) []string {
	words := wordInName.FindAllString(key, -1)
	for i, word := range words {
		if words[i] = strings.ToLower(word); !slices.Contains(wholeWords, words[i]) {
			words[i] = strings.TrimSuffix(words[i], "s")
		}
	}
	return words
}

func endsIn(key string, known []string) bool {
	words := wordsOf(key)
	return len(words) > 0 && slices.Contains(known, words[len(words)-1])
}

func isTimeName(key string) bool { return timeName.MatchString(key) && !countName.MatchString(key) }

func isMoneyName(key string) bool {
	return slices.ContainsFunc(wordsOf(key), func(word string) bool {
		return slices.Contains(moneyWords, word) || moneyEnding.MatchString(word)
	})
}

// isAmountName reports whether numbers of this name may have cents, though the sample's are whole.
func isAmountName(key string) bool { return isMoneyName(key) && !endsIn(key, wholeWords) }

func isCodeName(key string) bool {
	words := slices.DeleteFunc(wordsOf(key), func(word string) bool { return word == "code" || word == "number" })
	return len(words) > 0 && slices.Contains(codeWords, words[len(words)-1])
}
