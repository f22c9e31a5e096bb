package textfile

import "testing"

func TestEachEncodingGivesTheSameText(t *testing.T) {
	for _, data := range []string{"aé", "\ufeffaé", "\xff\xfea\x00\xe9\x00", "\xfe\xff\x00a\x00\xe9"} {
		if text := Decode([]byte(data)); string(text) != "aé" {
			t.Errorf("%q became %q", data, text)
		}
	}
}

func TestTheSeparatorIsThatOfMostRows(t *testing.T) {
	for _, c := range []struct {
		text      string
		separator rune
		isTable   bool
	}{
		{"a,b\n1,2\n", ',', true},
		{"a;b\nx;1,5\ny;2,5\n", ';', true},
		{"Orders, May\na\tb\n1\t2\n3\t4\n", '\t', true},
		{"a;b\n", ';', false},
		{"one\ntwo, or so\nthree\n", ',', false},
	} {
		if reader, isTable := CSV([]byte(c.text)); reader.Comma != c.separator || isTable != c.isTable {
			t.Errorf("%q has the separator %q, and isTable is %t", c.text, reader.Comma, isTable)
		}
	}
}
