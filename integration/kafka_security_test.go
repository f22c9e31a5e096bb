package integration

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io/fs"
	"math/big"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"
)

// certificate writes a self-signed certificate for 127.0.0.1 and its key to one PEM file.
func (s *fixture) certificate(name string) (path string, config *tls.Config) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	s.must(err)
	template := &x509.Certificate{SerialNumber: big.NewInt(1), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, IsCA: true, BasicConstraintsValid: true}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	s.must(err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	s.must(err)
	text := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})...)
	pair, err := tls.X509KeyPair(text, text)
	s.must(err)
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM(text)
	return s.write(name, string(text)), &tls.Config{Certificates: []tls.Certificate{pair}, RootCAs: pool, ClientCAs: pool, ClientAuth: tls.RequireAndVerifyClientCert}
}

// settings writes a properties file, and returns the flag for it.
func (s *fixture) settings(lines ...string) string {
	return "--kafka-config=" + s.write("kafka.properties", strings.Join(lines, "\n"))
}

func TestMutualTLSWithSASL(t *testing.T) {
	const password = "s3cret-pa55word"
	s := newFixture(t)
	own, config := s.certificate("own.pem")
	stranger, _ := s.certificate("stranger.pem")
	cluster := fakeCluster(t, kfake.NumBrokers(1), kfake.TLS(config), kfake.EnableSASL(), kfake.Superuser("PLAIN", "u", password), kfake.Superuser("SCRAM-SHA-512", "u", password))
	topic := connect(t, cluster.ListenAddrs()[0], kgo.DialTLSConfig(config), kgo.SASL(plain.Auth{User: "u", Pass: password}.AsMechanism())).topic(1)
	librdkafka := []string{"security.protocol=sasl_ssl", "ssl.ca.location=" + own, "ssl.certificate.location=" + own, "ssl.key.location=" + own, "sasl.mechanisms=PLAIN", "sasl.username=u"}
	java := []string{"security.protocol = SASL_SSL", "ssl.truststore.location=" + own, "ssl.keystore.location=" + own, "acks=all", "sasl.mechanism=SCRAM-SHA-512",
		`sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required \`, `  username="u" password="` + password + `";`}

	topic.sendOrders(0, 10)
	s.ingest(9, 1, topic.url, s.settings(java...))
	topic.sendOrders(10, 20)
	s.fails(2, "needs sasl.username and sasl.password", "ingest", topic.url, s.settings(librdkafka...))
	s.fails(2, `did you mean "sasl.password"?`, "ingest", topic.url, s.settings("sasl.pasword=x"))
	s.fails(2, "security.protocol is not", "ingest", topic.url, s.settings("sasl.username=u"))
	t.Setenv("SLUICE_KAFKA_SASL_PASSWORD", password)
	s.ingest(9, 1, topic.url, s.settings(librdkafka...))
	for _, wrong := range [][]string{{"ssl.ca.location=" + stranger}, {"ssl.ca.location=" + stranger, "ssl.endpoint.identification.algorithm="}, {"sasl.username=other"}} {
		if _, said := s.run(1, "ingest", topic.url, "--retry-for", "0s", s.settings(append(librdkafka, wrong...)...)); strings.Contains(said, password) {
			t.Errorf("the password is in %q", said)
		}
	}
	s.must(filepath.WalkDir(s.path("warehouse"), func(path string, _ fs.DirEntry, err error) error {
		if content, _ := os.ReadFile(path); strings.Contains(string(content), password) {
			t.Errorf("the password is in %s", path)
		}
		return err
	}))
}
