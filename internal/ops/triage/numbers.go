package triage

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/currency"

	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/contract"
)

// numberForm is one way to write a number. Its repair takes only the texts that
// match its pattern, so one with two readings stays open even if no sample had it.
type numberForm struct {
	kind    kind
	cause   string
	pattern string
	// point is the character before the fraction, if there is one.
	point string
}

// groupSpace is any space, or the Swiss apostrophe.
const groupSpace = `\p{Zs}\x27`

var numberForms = []numberForm{
	{safe, "a decimal comma", `\d+,\d\d?`, ","},
	{safe, "a decimal comma", `(\d+,\d{4,}|(0|\d{4,}),\d{3})`, ","},
	{safe, "a decimal comma and groups of thousands", `[1-9]\d{0,2}([.` + groupSpace + `]\d{3})+,\d+`, ","},
	{safe, "commas between thousands", `[1-9]\d{0,2}(,\d{3})+(,\d{3}|\.\d+)`, "."},
	{safe, "spaces between thousands", `[1-9]\d{0,2}([` + groupSpace + `]\d{3})+(\.\d+)?`, "."},
	{safe, "points between thousands", `[1-9]\d{0,2}(\.\d{3}){2,}`, ""},
	{safe, "", `(\d+(\.\d\d?|\.\d{4,})?|(0|\d{4,})\.\d{3})`, "."},
	{choice, "a comma between thousands: 1,234 is 1234", `[1-9]\d{0,2},\d{3}`, ""},
	{choice, "a decimal comma: 1,234 is 1.234", `[1-9]\d{0,2},\d{3}`, ","},
	{choice, "a point between thousands: 1.234 is 1234", `[1-9]\d{0,2}\.\d{3}`, ""},
	{choice, "a decimal point: 1.234 stays", `[1-9]\d{0,2}\.\d{3}`, "."},
}

var (
	numberParts  = regexp.MustCompile(`^-?([^-\d]*)-?\d(?:.*\d)?(\D*)$`)
	currencySign = regexp.MustCompile(`^[A-Z]{0,2}\p{Sc}$`)
)

// smallChange has the signs of a currency's parts: 50¢ is not 50.
const smallChange = "¢￠₥₰"

// affixes is what stands around a number.
type affixes struct{ before, after string }

func (a affixes) sign() string { return strings.TrimSpace(a.before + a.after) }

func (a affixes) around(pattern string) string {
	if a.before != "" {
		pattern = regexp.QuoteMeta(a.before) + "-?" + pattern
	}
	return "^-?" + pattern + regexp.QuoteMeta(a.after) + "$"
}

// affixesOf is false if they are anything but a currency, such as a unit or a k for thousands.
func affixesOf(text string) (affixes, bool) {
	parts := numberParts.FindStringSubmatch(text)
	if parts == nil {
		return affixes{}, false
	}
	a := affixes{parts[1], parts[2]}
	_, err := currency.ParseISO(a.sign())
	return a, a.sign() == "" || currencySign.MatchString(a.sign()) && !strings.ContainsAny(a.sign(), smallChange) ||
		err == nil && a.sign() == strings.ToUpper(a.sign())
}

// maxAffixes bounds the steps for a field that has many currencies.
const maxAffixes = 6

func (s *search) numberSteps(f *flaw) (steps []step) {
	if f.Code != failure.CodeFormat || !f.isOf(contract.Int, contract.Long, contract.Decimal, contract.Double) ||
		f.site.field.Encoding != "" {
		return nil
	}
	var all []affixes
	if s.currencies[f.name()] == nil {
		s.currencies[f.name()] = map[string]bool{}
	}
	texts, signs := f.texts(), s.currencies[f.name()]
	for _, text := range texts {
		a, ok := affixesOf(text)
		if ok && a.sign() != "" {
			signs[a.sign()] = true
		}
		if ok && !slices.Contains(all, a) && len(all) < maxAffixes {
			all = append(all, a)
		}
	}
	for _, a := range all {
		for _, form := range numberForms {
			pattern := regexp.MustCompile(a.around(form.pattern))
			amounts := slices.DeleteFunc(slices.Clone(f.occurrences), func(o occurrence) bool {
				text, _ := o.value().(string)
				return !pattern.MatchString(text)
			})
			if len(amounts) == 0 {
				continue
			}
			filter, causes := fmt.Sprintf(`gsub("[^-\\d%s]"; "")`, form.point), []string{form.cause}
			if form.point == "," && a == (affixes{}) && !strings.Contains(form.pattern, groupSpace) {
				filter = `sub(","; ".")`
			} else if form.point == "," {
				filter += ` | sub(","; ".")`
			}
			reading := ""
			if form.kind == choice {
				reading = form.cause
			}
			if a.sign() != "" && len(signs) > 1 {
				reading += a.sign()
				form.kind, causes = choice, append(causes, "several currencies, and "+a.sign()+" is the column's")
			} else if a.sign() != "" {
				causes = append(causes, "the currency "+a.sign())
			}
			base := step{
				kind: form.kind, reading: reading,
				cause: f.name() + " has " + strings.Join(slices.DeleteFunc(causes, func(c string) bool { return c == "" }), ", and "),
			}
			steps = append(steps,
				f.byCurrency(base, a.sign(), fmt.Sprintf("if test(%s) then %s end", contract.Quote(pattern.String()), filter), amounts)...)
		}
	}
	return steps
}
