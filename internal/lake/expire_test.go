package lake

import "testing"

func TestATablesUUIDIsFoundInTheStartOfItsMetadata(t *testing.T) {
	for head, want := range map[string]string{
		`{"format-version": 2, "table-uuid": "a", "snapshots": [{"cut`: "a",
		`{"properties": {"table-uuid": "b"}, "table-uuid": "a"}`:       "a",
		`{"location": "table-uuid", "schemas": [`:                      "",
		`not JSON`: "",
	} {
		if got := tableUUID([]byte(head)); got != want {
			t.Errorf("%s has the UUID %q", head, got)
		}
	}
}
