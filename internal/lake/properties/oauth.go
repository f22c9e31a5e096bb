package properties

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/sluice/sluice/internal/base/fault"
)

// tokenTimeout bounds a request for a token.
const tokenTimeout = 10 * time.Second

// OAuth says where tokens come from: an issuer that takes a client's credentials, or a file: URL.
type OAuth struct {
	Endpoint, Scope, ClientID, ClientSecret string
}

// Tokens returns what gives a current token. It takes the name of the endpoint's property, for its error.
func (o OAuth) Tokens(endpointName string) (func() (string, error), error) {
	endpoint, err := url.Parse(o.Endpoint)
	if err != nil || endpoint.Scheme == "" {
		return nil, fault.Usagef("OAuth needs %s: that of the issuer, or a file: URL with the token", endpointName)
	}
	if endpoint.Scheme == "file" {
		return func() (string, error) {
			token, err := os.ReadFile(endpoint.Path)
			return strings.TrimSpace(string(token)), err
		}, nil
	}
	config := clientcredentials.Config{
		TokenURL: o.Endpoint, Scopes: strings.Fields(o.Scope), ClientID: o.ClientID, ClientSecret: o.ClientSecret,
	}
	return TokensOf(config.TokenSource(context.WithValue(context.Background(), oauth2.HTTPClient, &http.Client{Timeout: tokenTimeout}))),
		nil
}

// TokensOf returns what gives a source's current token, with errors that quote no secret.
func TokensOf(source oauth2.TokenSource) func() (string, error) {
	return func() (string, error) {
		token, err := source.Token()
		if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok { // its text has the answer's body, which may repeat a secret
			return "", fmt.Errorf("the token endpoint answered %d", refused.Response.StatusCode)
		} else if err != nil {
			return "", err
		}
		return token.AccessToken, nil
	}
}

var jaasOption = regexp.MustCompile(`([\w.]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|'([^']*)'|([^\s;]+))`)

// JAAS returns the options of sasl.jaas.config.
func (p Properties) JAAS() map[string]string {
	options, unescape := map[string]string{}, strings.NewReplacer(`\"`, `"`, `\\`, `\`)
	for _, match := range jaasOption.FindAllStringSubmatch(p["sasl.jaas.config"], -1) {
		options[match[1]] = unescape.Replace(match[2]) + match[3] + match[4]
	}
	return options
}

// SASLTokens is Tokens for Kafka's OAUTHBEARER.
func (p Properties) SASLTokens() (func() (string, error), error) {
	const endpoint = "sasl.oauthbearer.token.endpoint.url"
	jaas := p.JAAS()
	return OAuth{
		Endpoint: p[endpoint], Scope: cmp.Or(p["sasl.oauthbearer.scope"], jaas["scope"]),
		ClientID:     cmp.Or(p["sasl.oauthbearer.client.id"], jaas["clientId"]),
		ClientSecret: cmp.Or(p["sasl.oauthbearer.client.secret"], jaas["clientSecret"]),
	}.Tokens(endpoint)
}

// SASLExtensions returns those that go with a token.
func (p Properties) SASLExtensions() map[string]string {
	extensions := map[string]string{}
	for pair := range strings.SplitSeq(p["sasl.oauthbearer.extensions"], ",") {
		if name, value, ok := strings.Cut(pair, "="); ok {
			extensions[name] = value
		}
	}
	for option, value := range p.JAAS() {
		if name, ok := strings.CutPrefix(option, "extension_"); ok {
			extensions[name] = value
		}
	}
	return extensions
}
