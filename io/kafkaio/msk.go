package kafkaio

import (
	"context"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/aws"

	"github.com/sluice/sluice/internal/lake/objects"
	"github.com/sluice/sluice/internal/lake/properties"
)

// isIAM reports whether settings ask for Amazon MSK's IAM, by its own mechanism or as OAUTHBEARER.
// Its brokers take the first on the same port.
func isIAM(mechanism string, p properties.Properties) bool {
	handlers := p["sasl.login.callback.handler.class"] + p["sasl.client.callback.handler.class"]
	return mechanism == "AWS_MSK_IAM" || mechanism == "OAUTHBEARER" && strings.Contains(handlers, "software.amazon.msk.")
}

// iamMechanism signs with AWS's usual chain of credentials, and the options of MSK's login module.
func iamMechanism(p properties.Properties) (sasl.Mechanism, error) {
	jaas, settings := p.JAAS(), map[string]string{}
	for option, setting := range map[string]string{
		"awsProfileName": "profile-name", "awsRoleArn": "role-arn", "awsRoleSessionName": "role-session-name", "awsStsRegion": "region",
		"awsRoleExternalId": "assume-role.external-id", "awsRoleAccessKeyId": "access-key-id",
		"awsRoleSecretAccessKey": "secret-access-key", "awsRoleSessionToken": "session-token",
	} {
		settings["msk."+setting] = jaas[option]
	}
	config, err := objects.AWSConfig(settings, "msk")
	if err != nil {
		return nil, err
	}
	return aws.ManagedStreamingIAM(func(ctx context.Context) (aws.Auth, error) {
		key, err := config.Credentials.Retrieve(ctx)
		if err != nil {
			return aws.Auth{}, fmt.Errorf("cannot get AWS credentials for MSK: %w", err)
		}
		return aws.Auth{
			AccessKey: key.AccessKeyID, SecretKey: key.SecretAccessKey, SessionToken: key.SessionToken, UserAgent: "sluice",
		}, nil
	}), nil
}
