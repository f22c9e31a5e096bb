//go:build integration

package integration

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
)

// The tests' broker has ports of its own, so that restarting it disturbs nobody's `make kafka`.
const kafkaPort, kafkaSASLPort = "19092", "19094"

func (s *fixture) script(path string, args ...string) string {
	s.Helper()
	command := exec.Command(path, args...)
	command.Env = append(os.Environ(), "KAFKA_PORT="+kafkaPort, asSluice+"=1")
	said, err := command.CombinedOutput()
	if err != nil {
		s.Fatalf("%s %q: %v\n%s", path, args, err, said)
	}
	return string(said)
}

func TestWithKafka(t *testing.T) {
	server := &fixture{T: t}
	server.script("servers/kafka.sh", "start")
	t.Cleanup(func() { server.script("servers/kafka.sh", "stop") })
	run := func(name string, check func(*fixture, *broker)) {
		t.Run(name, func(t *testing.T) { check(newFixture(t), connect(t, "127.0.0.1:"+kafkaPort)) })
	}
	for name, check := range kafkaCases {
		run(name, check)
	}
	run("every SASL mechanism", everyMechanism)
	run("a follower outlasts a restart", outlastsARestart)
	run("a quota sets the pace", landsUnderAQuota)
	run("the example", func(s *fixture, _ *broker) {
		said := s.script("../examples/kafka/demo.sh", os.Args[0], s.path("warehouse"))
		if !strings.Contains(said, "9 events = 8 facts + 1 open dead letter") || !strings.Contains(said, `"error_type":"PARSE_ERROR"`) {
			s.Errorf("the example said:\n%s", said)
		}
	})
}

func everyMechanism(s *fixture, b *broker) {
	encode := func(part string) string { return base64.RawURLEncoding.EncodeToString([]byte(part)) }
	token := encode(`{"alg":"none"}`) + "." + encode(fmt.Sprintf(`{"sub":"tester","iat":%d,"exp":%d}`, time.Now().Unix()-5, time.Now().Unix()+600)) + "."
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if id, secret, _ := r.BasicAuth(); id != "tester" || secret != "for-tests" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"access_token":%q,"token_type":"bearer","expires_in":600}`, token)
	}))
	defer issuer.Close()
	const user = "sasl.username=tester\nsasl.password=for-tests"
	topic := b.topic(1)
	url := strings.Replace(topic.url, kafkaPort, kafkaSASLPort, 1)
	for _, mechanism := range []string{
		"PLAIN\n" + user, "SCRAM-SHA-256\n" + user, "SCRAM-SHA-512\n" + user,
		"OAUTHBEARER\nsasl.oauthbearer.token.endpoint.url=file://" + s.write("token", token+"\n"),
		"OAUTHBEARER\nsasl.oauthbearer.client.id=tester\nsasl.oauthbearer.client.secret=for-tests\nsasl.oauthbearer.token.endpoint.url=" + issuer.URL,
	} {
		topic.send(order(1))
		s.ingest(1, 0, url, s.settings("security.protocol=SASL_PLAINTEXT", "sasl.mechanism="+mechanism))
	}
	s.fails(1, "SASL_AUTHENTICATION_FAILED", "ingest", url, "--retry-for", "0s",
		s.settings("security.protocol=SASL_PLAINTEXT", "sasl.mechanism=PLAIN", user+"-not"))
}

func landsUnderAQuota(s *fixture, b *broker) {
	const events = 6000 // of 1 kB that does not compress, which is over what the quota allows in a burst
	quota := kadm.AlterClientQuotaEntry{
		Entity: kadm.ClientQuotaEntity{{Type: "client-id", Name: new("throttled")}},
		Ops:    []kadm.AlterClientQuotaOp{{Key: "consumer_byte_rate", Value: 300_000}},
	}
	_, err := b.admin.AlterClientQuotas(s.Context(), []kadm.AlterClientQuotaEntry{quota})
	s.must(err)
	topic, values := b.topic(2), make([]string, events)
	for n := range values {
		padding := make([]byte, 750)
		_, _ = rand.Read(padding)
		values[n] = strings.Replace(order(n), "{", `{"padding":"`+base64.StdEncoding.EncodeToString(padding)+`",`, 1)
	}
	topic.send(values...)
	s.ingest(events*9/10, events/10, topic.url, "--retry-for", "0s", s.settings("client.id=throttled"))
}

func outlastsARestart(s *fixture, b *broker) {
	topic, dead := b.topic(3), b.topic(1)
	s.contract(ordersYAML + "dead_letter_topic: " + dead.url)
	p := s.start("ingest", topic.url, "--follow", "--commit-every", "100ms")
	topic.sendOrders(0, 1000)
	s.eventually("events land", func() bool { return s.ledgerSum("events") > 0 })
	s.script("servers/kafka.sh", "restart")
	topic.sendOrders(1000, 2000)
	s.eventually("all land", func() bool { return s.ledgerSum("events") == 2000 })
	s.must(p.Process.Signal(syscall.SIGTERM))
	s.exits(p, 0)
	s.holdsOrders(2000, false)
	if dead.consume(200); !strings.Contains(p.said.String(), "retrying") {
		s.Errorf("the outage was not logged:\n%s", &p.said)
	}
}

func TestWithFastavroEveryCodecIsRead(t *testing.T) {
	for _, codec := range []string{"null", "deflate", "snappy", "zstandard", "bzip2", "xz"} {
		t.Run(codec, func(t *testing.T) {
			s := newFixture(t)
			s.contract(ordersYAML + "format: avro")
			s.script(tool(t, "venv/bin/python"), "-B", "python/write_avro.py", s.path("in"), codec, orderSchema)
			s.ingest(900, 100, s.path("in"))
			s.holdsOrders(1000, false)
		})
	}
}
