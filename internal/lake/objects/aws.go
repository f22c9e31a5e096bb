package objects

import (
	"cmp"
	"context"
	"net/http"
	"net/url"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go/logging"

	"github.com/sluice/sluice/internal/base/fault"
)

// AWSConfig sets up a client of AWS from the properties of a service, such as
// s3.region, then from those of all, such as client.region, and then as AWS's
// own tools do: the environment, ~/.aws, and the machine's role.
func AWSConfig(properties map[string]string, service string) (aws.Config, error) {
	get := func(name string) string { return cmp.Or(properties[service+"."+name], properties["client."+name]) }
	var proxy *url.URL
	if address := get("proxy-uri"); address != "" {
		var err error
		if proxy, err = url.Parse(address); err != nil {
			return aws.Config{}, fault.Usagef("%s.proxy-uri is no URL", service)
		}
	}
	options := []func(*config.LoadOptions) error{
		config.WithRegion(get("region")), config.WithDefaultRegion("us-east-1"), config.WithSharedConfigProfile(get("profile-name")),
		config.WithLogger(logging.Nop{}),
		config.WithHTTPClient(awshttp.NewBuildableClient().WithTransportOptions(func(t *http.Transport) {
			Tune(t)
			if proxy != nil {
				t.Proxy = http.ProxyURL(proxy)
			}
		})),
	}
	for _, prefix := range []string{"client.", service + "."} { // a key and its secret come from the same place
		if key := properties[prefix+"access-key-id"]; key != "" {
			if properties[prefix+"secret-access-key"] == "" {
				return aws.Config{}, fault.Usagef("%saccess-key-id is set, but %[1]ssecret-access-key is not", prefix)
			}
			options = append(options, config.WithCredentialsProvider(
				credentials.NewStaticCredentialsProvider(key, properties[prefix+"secret-access-key"], properties[prefix+"session-token"])))
		}
	}
	loaded, err := config.LoadDefaultConfig(context.Background(), options...)
	if err != nil {
		return loaded, fault.Usagef("cannot use the settings for AWS: %w", err)
	}
	if role := cmp.Or(get("role-arn"), get("assume-role.arn")); role != "" {
		loaded.Credentials = aws.NewCredentialsCache(stscreds.NewAssumeRoleProvider(sts.NewFromConfig(
			loaded), role, func(o *stscreds.AssumeRoleOptions) {
			o.RoleSessionName = cmp.Or(get("role-session-name"), get("assume-role.session-name"), "sluice")
			if id := get("assume-role.external-id"); id != "" {
				o.ExternalID = &id
			}
		}))
	}
	return loaded, nil
}
