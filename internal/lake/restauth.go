package lake

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"io"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog/rest"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
	"golang.org/x/oauth2/google"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/lake/properties"
)

const (
	tokenTimeout = 30 * time.Second
	googleScope  = "https://www.googleapis.com/auth/cloud-platform"
)

// authHeader makes the value of a request's Authorization header.
type authHeader func() (string, error)

func (h authHeader) AuthHeader() (name, value string, err error) {
	value, err = h()
	return "Authorization", value, err
}

// restAuth follows PyIceberg's block `auth`, or Java's properties rest.auth. It returns nothing where token and credential apply.
func restAuth(p iceberg.Properties, transport http.RoundTripper) ([]rest.Option, error) {
	get := func(name string) string { // a variable's name cannot tell _ from -
		return cmp.Or(p["auth."+name], p["auth."+strings.ReplaceAll(name, "_", "-")], p["rest.auth."+name])
	}
	ctx := context.WithValue(context.Background(), oauth2.HTTPClient, &http.Client{Transport: transport, Timeout: tokenTimeout})
	var header authHeader
	switch kind := strings.ToLower(get("type")); {
	case kind == "" || kind == "noop" || kind == "none" || kind == "sigv4" ||
		kind == "legacyoauth2" || kind == "oauth2" && get("oauth2.client_id") == "":
		return nil, nil
	case kind == "basic":
		value := "Basic " + base64.StdEncoding.EncodeToString([]byte(get("basic.username")+":"+get("basic.password")))
		header = func() (string, error) { return value, nil }
	case kind == "oauth2":
		header = bearer((&clientcredentials.Config{
			ClientID: get("oauth2.client_id"), ClientSecret: get("oauth2.client_secret"),
			TokenURL: get("oauth2.token_url"), Scopes: strings.Fields(get("oauth2.scope")),
		}).TokenSource(ctx))
	case kind == "google":
		tokens, err := googleTokens(ctx, cmp.Or(get("google.credentials_path"), p["gcp.auth.credentials-path"]))
		if err != nil {
			return nil, fault.Usagef("cannot use Google's credentials for the catalog: %w", err)
		}
		header = bearer(tokens)
	default:
		return nil,
			fault.Usagef("sluice cannot sign in to a catalog with the auth type %s; it takes basic, oauth2, google, sigv4 or a token", kind)
	}
	return []rest.Option{rest.WithAuthManager(header)}, nil
}

func googleTokens(ctx context.Context, keyFile string) (oauth2.TokenSource, error) {
	if keyFile == "" {
		return google.DefaultTokenSource(ctx, googleScope)
	}
	key, err := os.ReadFile(keyFile)
	if err != nil {
		return nil, err
	}
	account, err := google.JWTConfigFromJSON(key, googleScope)
	if err != nil {
		return nil, err
	}
	return account.TokenSource(ctx), nil
}

func bearer(tokens oauth2.TokenSource) authHeader {
	nextToken := properties.TokensOf(tokens)
	return func() (string, error) {
		token, err := nextToken()
		return "Bearer " + token, err
	}
}

const delegationHeader = "X-Iceberg-Access-Delegation"

// optionalVending stops asking for credentials once a catalog has refused a request because it has
// none to vend, as Polaris does on a store without STS. The client's own then apply.
type optionalVending struct {
	http.RoundTripper
	isRefused atomic.Bool
}

func (t *optionalVending) RoundTrip(request *http.Request) (*http.Response, error) {
	if t.isRefused.Load() {
		request = request.Clone(request.Context())
		request.Header.Del(delegationHeader)
		return t.RoundTripper.RoundTrip(request)
	}
	response, err := t.RoundTripper.RoundTrip(request)
	if err != nil || response.StatusCode != http.StatusBadRequest {
		return response, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, 1<<20))
	if err != nil {
		return nil, err
	}
	response.Body = io.NopCloser(bytes.NewReader(body))
	if !bytes.Contains(body, []byte("Credential vending was requested")) && !bytes.Contains(body, []byte("cannot vend credentials")) {
		return response, nil
	}
	t.isRefused.Store(true)
	again := request.Clone(request.Context())
	if request.GetBody != nil {
		if again.Body, err = request.GetBody(); err != nil {
			return nil, err
		}
	}
	return t.RoundTrip(again)
}
