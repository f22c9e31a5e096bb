package registry

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/lake/properties"
)

// registryAuth signs requests to a registry, by the settings of Confluent's clients.
type registryAuth struct {
	// settings is the path of the properties, which are read for each request, since a token in them may be replaced.
	settings string
	// token is set if tokens come from an issuer.
	token func() (string, error)
}

// setting returns a registry's setting, which Java's clients also take with a prefix.
func setting(p properties.Properties, name string) string {
	return p.First(name, "schema.registry."+name)
}

func newRegistryAuth(settings string, p properties.Properties) (a *registryAuth, err error) {
	a = &registryAuth{settings: settings}
	switch source := strings.ToUpper(setting(p, "bearer.auth.credentials.source")); source {
	case "", "STATIC_TOKEN":
	case "OAUTHBEARER":
		a.token, err = properties.OAuth{
			Endpoint: setting(p, "bearer.auth.issuer.endpoint.url"), Scope: setting(p, "bearer.auth.scope"),
			ClientID: setting(p, "bearer.auth.client.id"), ClientSecret: setting(p, "bearer.auth.client.secret"),
		}.Tokens("bearer.auth.issuer.endpoint.url")
	case "SASL_OAUTHBEARER_INHERIT":
		a.token, err = p.SASLTokens()
	default:
		err = fault.Usagef("bearer.auth.credentials.source must be STATIC_TOKEN, OAUTHBEARER or SASL_OAUTHBEARER_INHERIT")
	}
	return a, err
}

func (a *registryAuth) sign(request *http.Request) error {
	p, err := properties.Load(a.settings)
	if err != nil {
		return err
	}
	if user, password, ok := strings.Cut(setting(p, "basic.auth.user.info"), ":"); ok && a.token == nil {
		request.SetBasicAuth(user, password)
		return nil
	}
	token := setting(p, "bearer.auth.token")
	if a.token != nil {
		if token, err = a.token(); err != nil {
			return err
		}
	}
	if token == "" {
		return nil
	}
	request.Header.Set("Authorization", "Bearer "+token)
	for name, value := range map[string]string{
		"Target-Sr-Cluster":          setting(p, "bearer.auth.logical.cluster"),
		"Confluent-Identity-Pool-Id": cmp.Or(setting(p, "bearer.auth.identity.pool.id"), p.SASLExtensions()["identityPoolId"]),
	} {
		if value != "" {
			request.Header.Set(name, value)
		}
	}
	return nil
}
