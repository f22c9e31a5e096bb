package objects

import (
	"encoding/base64"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/base/fault"
)

func TestEveryWriteToS3IsEncryptedAsAsked(t *testing.T) {
	var seen []string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		const prefix = "X-Amz-Server-Side-Encryption"
		seen = append(seen,
			r.Method+" "+r.Header.Get(prefix)+r.Header.Get(prefix+"-Aws-Kms-Key-Id")+r.Header.Get(prefix+"-Customer-Key-Md5"))
		fmt.Fprint(w, "<Result><UploadId>1</UploadId></Result>")
	}))
	defer server.Close()
	key := base64.StdEncoding.EncodeToString(make([]byte, 32))
	for _, c := range []struct{ kind, key, want string }{
		{"s3", "", "PUT AES256,POST AES256,PUT ,PUT ,POST ,HEAD "},
		{"kms", "/k", "PUT aws:kms/k,POST aws:kms/k,PUT ,PUT ,POST ,HEAD "},
		{"custom", key, strings.ReplaceAll("PUT #,POST #,PUT #,PUT #,POST #,HEAD #", "#", "cLyPS3KoaSFGi/joRB3OUQ==")},
	} {
		seen = nil
		store, err := At("s3://b", map[string]string{
			"s3.endpoint": server.URL, "s3.access-key-id": "a", "s3.secret-access-key": "b", "s3.sse.type": c.kind, "s3.sse.key": c.key,
		})
		for _, size := range []int{1, partBytes + 1} {
			if err == nil {
				err = store.WriteFile("s3://b/k", make([]byte, size))
			}
		}
		if err == nil {
			_, err = store.Head("s3://b/k")
		}
		if got := strings.Join(seen, ","); err != nil || got != c.want {
			t.Errorf("%s: the requests were %s (%v)", c.kind, got, err)
		}
	}
}

func TestASettingOfSecurityIsNeverIgnored(t *testing.T) {
	for _, setting := range []map[string]string{
		{"s3.sse.type": "other"}, {"s3.sse.key": "k"}, {"s3.sse.type": "custom", "s3.sse.key": "short"}, {"s3.sse.context": "c"},
		{"s3.access-grants.enabled": "true"}, {"s3.acl": "secret"}, {"gcs.impersonate.service-account": "a"},
	} {
		properties := map[string]string{"s3.endpoint": "http://127.0.0.1:1", "s3.access-key-id": "a", "s3.secret-access-key": "b"}
		maps.Copy(properties, setting)
		if _, err := At("s3://b", properties); err == nil || fault.ClassOf(err) != fault.Usage {
			t.Errorf("%v gives %v", setting, err)
		}
	}
}
