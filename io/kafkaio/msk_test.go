package kafkaio

import (
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/lake/properties"
)

func TestMSKsSettingsSignWithTheKey(t *testing.T) {
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	t.Setenv("AWS_ACCESS_KEY_ID", "AKIDEXAMPLE")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "s3cret")
	for _, p := range []properties.Properties{
		{"sasl.mechanism": "AWS_MSK_IAM", "sasl.jaas.config": "software.amazon.msk.auth.iam.IAMLoginModule required;"},
		{
			"sasl.mechanism":                    "OAUTHBEARER",
			"sasl.login.callback.handler.class": "software.amazon.msk.auth.iam.IAMOAuthBearerLoginCallbackHandler",
		},
	} {
		mechanism, err := saslMechanism(p)
		if err != nil {
			t.Fatal(err)
		}
		_, message, err := mechanism.Authenticate(t.Context(), "b-1.c.kafka.eu-west-1.amazonaws.com:9098") // it only makes the message
		if text := string(message); err != nil || mechanism.Name() != "AWS_MSK_IAM" || !strings.Contains(text, `"AKIDEXAMPLE/`) ||
			!strings.Contains(text, "/eu-west-1/kafka-cluster/") || strings.Contains(text, "s3cret") {
			t.Errorf("%s begins with %s (%v)", mechanism.Name(), text, err)
		}
	}
}
