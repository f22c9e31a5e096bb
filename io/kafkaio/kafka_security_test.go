package kafkaio_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/sluice/sluice/integration/harness"
)

func TestMutualTLSWithSASL(t *testing.T) {
	const password = "s3cret-pa55word"
	s := harness.NewFixture(t)
	own, config := s.Certificate("own.pem")
	stranger, _ := s.Certificate("stranger.pem")
	cluster := harness.FakeCluster(t, kfake.NumBrokers(1), kfake.TLS(config), kfake.EnableSASL(),
		kfake.Superuser("PLAIN", "u", password), kfake.Superuser("SCRAM-SHA-512", "u", password))
	topic := harness.Connect(t, cluster.ListenAddrs()[0], kgo.DialTLSConfig(config),
		kgo.SASL(plain.Auth{User: "u", Pass: password}.AsMechanism())).Topic(1)
	librdkafka := []string{
		"security.protocol=sasl_ssl", "ssl.ca.location=" + own, "ssl.certificate.location=" + own,
		"ssl.key.location=" + own, "sasl.mechanisms=PLAIN", "sasl.username=u",
	}
	java := []string{"security.protocol = SASL_SSL", "ssl.truststore.location=" + own,
		"ssl.keystore.location=" + own, "acks=all", "sasl.mechanism=SCRAM-SHA-512",
		`sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required \`,
		`  username="u" password="` + password + `";`}

	topic.SendOrders(0, 10)
	s.Ingest(9, 1, topic.URL, s.Settings(java...))
	topic.SendOrders(10, 20)
	s.Fails(2, "needs sasl.username and sasl.password", "ingest", topic.URL, s.Settings(librdkafka...))
	s.Fails(2, `did you mean "sasl.password"?`, "ingest", topic.URL, s.Settings("sasl.pasword=x"))
	s.Fails(2, "security.protocol is not", "ingest", topic.URL, s.Settings("sasl.username=u"))
	t.Setenv("SLUICE_KAFKA_SASL_PASSWORD", password)
	s.Ingest(9, 1, topic.URL, s.Settings(librdkafka...))
	for _, wrong := range [][]string{
		{"ssl.ca.location=" + stranger}, {"ssl.ca.location=" + stranger, "ssl.endpoint.identification.algorithm="}, {"sasl.username=other"},
	} {
		if _, said := s.Command(1, "ingest", topic.URL, "--retry-for", "0s",
			s.Settings(append(librdkafka, wrong...)...)); strings.Contains(said, password) {
			t.Errorf("the password is in %q", said)
		}
	}
	s.Must(filepath.WalkDir(s.Path("warehouse"), func(path string, _ fs.DirEntry, err error) error {
		if content, _ := os.ReadFile(path); strings.Contains(string(content), password) {
			t.Errorf("the password is in %s", path)
		}
		return err
	}))
}
