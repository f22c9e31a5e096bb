package harness

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
)

// Registry starts a stand-in for Confluent's schema registry, with which serializers can register. It returns its URL.
func Registry(t *testing.T) string {
	var mu sync.Mutex
	known, routes := map[string]map[string]any{}, http.NewServeMux()
	register := func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		var schema map[string]any
		if err := json.NewDecoder(r.Body).Decode(&schema); err != nil {
			t.Error(err)
		}
		subject := r.PathValue("subject")
		version := "/subjects/" + subject + "/versions/1"
		if known[version] == nil {
			id := len(known) + 1
			guid := fmt.Sprintf("00000000-0000-4000-8000-%012d", id)
			schema["id"], schema["guid"], schema["subject"], schema["version"] = id, guid, subject, 1
			known[version], known[fmt.Sprint("/schemas/ids/", id)], known["/schemas/guids/"+guid] = schema, schema, schema
		}
		_ = json.NewEncoder(w).Encode(known[version]) // the client would tell
	}
	routes.HandleFunc("POST /subjects/{subject}/versions", register)
	routes.HandleFunc("POST /subjects/{subject}", register)
	routes.HandleFunc("GET /", func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		if known[r.URL.Path] == nil {
			http.Error(w, `{"error_code":40403}`, http.StatusNotFound)
			return
		}
		_ = json.NewEncoder(w).Encode(known[r.URL.Path]) // the same
	})
	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)
	return server.URL
}
