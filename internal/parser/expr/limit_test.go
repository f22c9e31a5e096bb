package expr

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/base/jsonscan"
	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/schemas"
)

// Each is true of a list of zeros, after a trillion steps if it has manyItems.
var endlessLoops = []string{
	"L.all(a, L.all(b, L.all(c, a == c)))",
	"!L.exists(a, L.exists(b, L.exists(c, a != c)))",
	"!L.exists_one(a, L.exists_one(b, L.exists_one(c, a != c)))",
	"size(L.filter(a, size(L.filter(b, size(L.filter(c, a != c)) > 0)) > 0)) == 0",
	"size(L) > 0 && size(L.map(a, L.map(b, L.all(c, a == c)))) > 0",
}

const manyItems = 10_000

func TestALoopPastTheTimeLimitDecidesNothing(t *testing.T) {
	was := timeLimit
	defer func() { timeLimit = was }()
	for _, loop := range endlessLoops {
		c, err := contract.Parse("c.yaml", fmt.Sprintf("name: s\ntables: {facts: a.b, dead_letters: a.c}\nfields:\n  tags: {type: list, of: int}\nrules:\n  r: %q\nskip:\n  s: %q\n",
			strings.ReplaceAll(loop, "L", "tags"), strings.ReplaceAll(loop, "L", "event.tags")))
		if err != nil {
			t.Fatal(err)
		}
		vectors := column.ForFields(schemas.Facts(c).Fields)
		rules, err := NewRules(c, vectors)
		if err != nil {
			t.Fatal(err)
		}
		skips, err := NewSkips(c)
		if err != nil {
			t.Fatal(err)
		}
		// The short list comes second, to show that the limit leaves nothing behind.
		for row, event := range []struct {
			items int
			limit time.Duration
			want  Result
		}{{manyItems, 10 * time.Millisecond, Unevaluable}, {10, was, True}} {
			timeLimit = event.limit
			for range event.items {
				vectors[0].Children[0].AppendInt(0)
			}
			vectors[0].EndItems()
			if got := rules.Check(0, row); got != event.want {
				t.Errorf("the rule %s gives %d for %d items, not %d", loop, got, event.items, event.want)
			}
			data := []byte(`{"tags":[0` + strings.Repeat(",0", event.items-1) + "]}")
			if _, isSkipped := skips.Match(data, jsonscan.ValueAt(data, 0)); isSkipped != (event.want == True) {
				t.Errorf("the skip %s gives %v for %d items", loop, isSkipped, event.items)
			}
		}
	}
}
