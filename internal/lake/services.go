package lake

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog/glue"
	"github.com/apache/iceberg-go/catalog/rest"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/lake/objects"
	"github.com/sluice/sluice/internal/lake/properties"
)

// newREST connects to a REST catalog, which takes its first request.
func newREST(ctx context.Context, p iceberg.Properties) (Catalog, error) {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	objects.Tune(transport)
	var err error
	if transport.TLSClientConfig, err = restTLS(p); err != nil {
		return nil, err
	}
	options := []rest.Option{
		rest.WithCustomTransport(&optionalVending{RoundTripper: allSnapshots{transport}}),
		rest.WithAdditionalProps(p), rest.WithWarehouseLocation(p["warehouse"]), rest.WithPrefix(p["prefix"]),
		rest.WithOAuthToken(p["token"]), rest.WithCredential(p["credential"]),
		rest.WithScope(p["scope"]), rest.WithAudience(p["audience"]), rest.WithResource(p["resource"]),
	}
	auth, err := restAuth(p, transport)
	if err != nil {
		return nil, err
	}
	options = append(options, auth...)
	if address := cmp.Or(p["oauth2-server-uri"], p["rest.authorization-url"]); address != "" {
		server, err := url.Parse(address)
		if err != nil {
			return nil, fault.Usagef("the catalog's oauth2-server-uri is no URL")
		}
		options = append(options, rest.WithAuthURI(server))
	}
	if strings.EqualFold(p["rest.sigv4-enabled"], "true") || strings.EqualFold(cmp.Or(p["auth.type"], p["rest.auth.type"]), "sigv4") {
		config, err := objects.AWSConfig(p, "rest")
		if err != nil {
			return nil, err
		}
		options = append(options, rest.WithAwsConfig(config),
			rest.WithSigV4RegionSvc(cmp.Or(p["rest.signing-region"], config.Region), cmp.Or(p["rest.signing-name"], "execute-api")))
	}
	c, err := rest.NewCatalog(ctx, p[nameKey], p["uri"], options...)
	switch {
	case errors.Is(err, rest.ErrUnauthorized), errors.Is(err, rest.ErrForbidden):
		return nil, fault.Permanentf("it refuses the credentials (%w); set its token or credential", err)
	case errors.Is(err, rest.ErrBadRequest):
		return nil, fault.Permanentf("%w", err)
	case err != nil:
		return nil, err
	}
	return c, nil
}

func restTLS(p iceberg.Properties) (*tls.Config, error) {
	return properties.Properties{
		"ssl.ca.location": p["ssl.cabundle"], "ssl.certificate.location": p["ssl.client.cert"],
		"ssl.key.location": cmp.Or(p["ssl.client.key"], p["ssl.client.cert"]),
	}.TLS("")
}

func newGlue(p iceberg.Properties) (Catalog, error) {
	config, err := objects.AWSConfig(p, "glue")
	if err != nil {
		return nil, err
	}
	if endpoint := p["glue.endpoint"]; endpoint != "" {
		config.BaseEndpoint = &endpoint
	}
	return glue.NewCatalog(glue.WithAwsConfig(config), glue.WithAwsProperties(glue.AwsProperties(p)))
}
