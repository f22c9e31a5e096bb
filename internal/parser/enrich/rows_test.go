package enrich

import (
	"testing"

	"github.com/sluice/sluice/internal/contract"
)

func TestATableReadsAlikeHoweverItWasSaved(t *testing.T) {
	spec := &contract.Lookup{
		File: "t.csv", Match: []string{"sku"}, Key: []contract.Field{{Type: contract.String}},
		Fields: []contract.Field{{Name: "name", From: []contract.Path{{{Key: "name"}}}}},
	}
	for _, text := range []string{
		"sku,name\na,\"b, c\"\n", "\ufeffsku;name\r\na;b, c\r\n", "sku\tname\ra\tb, c", "SKU , Name\n  \n a , \"b, c\"\n,\n",
		"Products of May\n\nsku;name\na;b, c\n", "sep=;\nsku;name\na;b, c\n", "sku|name\na|b, c\n",
		"\xff\xfes\x00k\x00u\x00;\x00n\x00a\x00m\x00e\x00\n\x00a\x00;\x00b\x00,\x00 \x00c\x00",
	} {
		read, err := readRows(spec, []byte(text))
		if err != nil {
			t.Errorf("%q: %v", text, err)
		} else if row := string(read.find([]byte("a")).JSON); row != `{"sku":"a","name":"b, c"}` {
			t.Errorf("%q has %s", text, row)
		}
	}
}
