package outcomes

import "slices"

// HasErasures reports whether an event of a source was erased.
func (p *Set) HasErasures(sourceKey string) bool {
	return slices.ContainsFunc(p.events[sourceKey], func(e event) bool { return p.outcomes[e.outcome].Skip == Erased })
}
