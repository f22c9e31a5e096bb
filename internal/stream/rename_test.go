package stream_test

import (
	"testing"

	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/integration/harness"
)

func TestARenameKeepsValuesPartitionsAndPrivacy(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract("fields: {shop: string, total: int, items: {type: list, of: {type: struct, fields: {sku: string}}}}\npartition: [shop]")
	s.Ingest(1, 0, s.Write("a", `{"shop":"x","total":1,"items":[{"sku":"a"}]}`))
	s.SetProperties(iceberg.Properties{"write.metadata.metrics.column.total": "none"})
	s.Contract(`fields:
  store: {type: string, renamed_from: shop}
  amount: {type: long, renamed_from: total}
  items: {type: list, of: {type: struct, fields: {code: {type: string, renamed_from: sku}}}}
partition: [store]`)
	later := s.Write("b", `{"store":"y","amount":2,"items":[{"code":"b"}]}`)
	s.Says(0, []string{"rename the column total to amount", "rename the column items.element.sku to code"}, "ingest", later, "--dry-run")
	s.Ingest(1, 0, later)
	s.Ingest(0, 0, later)
	s.Has("facts", "amount", "1", "2")
	s.Has("facts", "store", "x", "y")
	if facts := s.Table("facts"); facts.Schema().NumFields() != 3 || facts.Properties()["write.metadata.metrics.column.amount"] != "none" {
		t.Errorf("the table has %v and %v", facts.Schema(), facts.Properties())
	}
	s.Maintain()
	s.Balances()
	s.Rebuilds(2, 0, 0)
}

func TestARenameOntoAColumnThatExistsIsRefused(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract("fields: {total: long, amount: long}")
	s.Ingest(1, 0, s.Write("in", `{"total":1,"amount":2}`))
	s.Contract("fields: {amount: {type: long, renamed_from: total}}")
	s.Fails(2, "exists already", "ingest", s.Path("in"))
	s.Contract("fields: {sum: {type: long, renamed_from: total}, total: long}")
	s.Fails(2, "still uses that name", "ingest", s.Path("in"))
}

func TestAContractThatIsRolledBackDoesNotSplitARenamedColumn(t *testing.T) {
	s := harness.NewFixture(t)
	in := s.Write("in", `{"total":1}`)
	s.Contract("fields: {total: long}")
	s.Ingest(1, 0, in)
	s.Contract("fields: {amount: {type: long, renamed_from: total}}")
	s.Ingest(0, 0, in)
	s.Contract("fields: {total: long}")
	s.Fails(2, "renamed_from: amount", "ingest", in)
	s.Contract("fields: {total: {type: long, renamed_from: amount}}")
	s.Ingest(0, 0, in)
	s.Has("facts", "total", "1")
}
