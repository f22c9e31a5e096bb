package erase_test

import (
	"path/filepath"
	"testing"

	"github.com/sluice/sluice/integration/harness"
)

func TestEraseFindsWhatLandedUnderAColumnsEarlierName(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract("fields: {n: long, buyer: string}\npartition: [buyer]")
	s.Stdin = `{"n":1,"buyer":"zz-person","zz-person":1}` + "\n" +
		`{"n":"bad","buyer":"zz-person"}` + "\n" + `{"n":3,"buyer":"other"}` + "\n"
	s.Ingest(2, 1, "-")
	s.Contract("fields: {n: long, customer: {type: string, renamed_from: buyer}}\npartition: [customer]")
	s.Stdin = `{"n":4,"customer":"zz-person"}` + "\n"
	s.Ingest(1, 0, "-")
	s.Says(0, []string{"All agrees"}, "audit", "--deep")
	s.Erase("--where", "customer=zz-person")
	s.Has("facts", "customer", "other")
	if holders := s.Holders(); len(holders) > 0 {
		t.Errorf("%q still name the person", holders)
	}
	if folders, _ := filepath.Glob(s.Path("warehouse/shop/facts/data/*zz-person*")); folders != nil {
		t.Errorf("%q are left", folders)
	}
	s.Balances()
}

func TestEraseFindsANumberInADeadLetterOfAnEarlierContract(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract("fields: {n: long, buyer: long}")
	s.Ingest(1, 2, s.Write("in", `{"n":1,"buyer":42}`+"\n"+`{"n":"bad","buyer":42}`+"\n"+`{"n":"bad","buyer":7,"items":42}`+"\n"))
	s.Contract("fields: {n: long, customer: {type: long, renamed_from: buyer, from: who.id}}")
	s.Fails(2, "has yet to be renamed", "erase", "--where", "customer=42", "--reason", "asked", "--dry-run")
	s.Erase("--where", "customer=42")
	s.Has("facts", "n")
	s.Has("dlq", "payload", `{"n":"bad","buyer":7,"items":42}`)
}
