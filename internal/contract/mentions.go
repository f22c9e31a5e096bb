package contract

import (
	"regexp"
	"slices"
)

// Mentions reports whether anything but its own field may need a column to keep its name.
func (c *Contract) Mentions(column string) bool {
	var texts []string
	for _, p := range c.Partition {
		texts = append(texts, p.Column)
	}
	for _, rule := range c.Rules {
		texts = append(texts, rule.Text)
	}
	for _, lookup := range c.Enrich {
		for _, f := range lookup.Key {
			texts = append(texts, f.Name)
		}
	}
	if c.Entity != nil {
		texts = append(append(texts, c.Entity.Key...), c.Entity.Order)
	}
	if c.Dedupe != nil {
		texts = append(texts, c.Dedupe.Key...)
	}
	return slices.ContainsFunc(texts, wholeWord(column).MatchString)
}

func wholeWord(word string) *regexp.Regexp {
	return regexp.MustCompile(`(^|\W)` + regexp.QuoteMeta(word) + `($|\W)`)
}
