package round

import (
	"testing"

	"github.com/sluice/sluice/internal/lake"
)

func TestRemoteWorkersReachOnlyBucketsAndSharedFolders(t *testing.T) {
	cluster := Cluster{IsRemote: true, Shared: []string{"/mnt/lake/"}}
	config, err := lake.Resolve(lake.Choice{Catalog: "hadoop", Warehouse: "/mnt/lake"})
	if err != nil {
		t.Fatal(err)
	}
	for location, want := range map[string]bool{"s3://logs/a": true, "/mnt/lake/in": true, "/mnt/lakeside/in": false, "/tmp/in": false} {
		if err := cluster.CheckReach(config, location); (err == nil) != want {
			t.Errorf("%s: %v", location, err)
		}
	}
}
