package lake

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"
)

// allSnapshots makes a REST catalog's client load every snapshot of a table. With snapshot-loading-mode=refs it would
// see only those that a ref names, and take the files of the others for orphans.
//
// The server's overrides beat the client's properties, and a request may be signed by now. So this amends the server's configuration.
type allSnapshots struct{ http.RoundTripper }

func (t allSnapshots) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.RoundTripper.RoundTrip(request)
	if err != nil || response.StatusCode != http.StatusOK || !strings.HasSuffix(request.URL.Path, "/v1/config") {
		return response, err
	}
	defer response.Body.Close()
	var config map[string]any
	if err := json.NewDecoder(response.Body).Decode(&config); err != nil {
		return nil, fmt.Errorf("the catalog's configuration is no JSON object: %w", err)
	}
	overrides, _ := config["overrides"].(map[string]any)
	amended := map[string]any{}
	maps.Copy(amended, config)
	forced := map[string]any{}
	maps.Copy(forced, overrides)
	forced["snapshot-loading-mode"], amended["overrides"] = "all", forced
	body, err := json.Marshal(amended)
	if err != nil {
		return nil, err
	}
	response.Body, response.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	return response, nil
}
