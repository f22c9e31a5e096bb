//go:build integration

package kafkaio_test

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/sluice/sluice/integration/harness"
)

func TestWithKafka(t *testing.T) {
	server := &harness.Fixture{T: t}
	server.Script("../../integration/servers/kafka.sh", "start")
	t.Cleanup(func() { server.Script("../../integration/servers/kafka.sh", "stop") })
	run := func(name string, check func(*harness.Fixture, *harness.Broker)) {
		t.Run(name, func(t *testing.T) { check(harness.NewFixture(t), harness.Connect(t, "127.0.0.1:"+harness.KafkaPort)) })
	}
	for name, check := range kafkaCases {
		run(name, check)
	}
	run("every SASL mechanism", everyMechanism)
	run("a follower outlasts a restart", outlastsARestart)
	run("a quota sets the pace", landsUnderAQuota)
	run("the example", func(s *harness.Fixture, _ *harness.Broker) {
		said := s.Script("../../examples/kafka/demo.sh", os.Args[0], s.Path("warehouse"))
		if !strings.Contains(said, "9 events = 8 facts + 1 open dead letter") || !strings.Contains(said, `"error_type":"PARSE_ERROR"`) {
			s.Errorf("the example said:\n%s", said)
		}
	})
}

func everyMechanism(s *harness.Fixture, b *harness.Broker) {
	encode := func(part string) string { return base64.RawURLEncoding.EncodeToString([]byte(part)) }
	token := encode(`{"alg":"none"}`) + "." +
		encode(fmt.Sprintf(`{"sub":"tester","iat":%d,"exp":%d}`, time.Now().Unix()-5, time.Now().Unix()+600)) + "."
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
	topic := b.Topic(1)
	url := strings.Replace(topic.URL, harness.KafkaPort, harness.KafkaSASLPort, 1)
	for _, mechanism := range []string{
		"PLAIN\n" + user, "SCRAM-SHA-256\n" + user, "SCRAM-SHA-512\n" + user,
		"OAUTHBEARER\nsasl.oauthbearer.token.endpoint.url=file://" + s.Write("token", token+"\n"),
		"OAUTHBEARER\nsasl.oauthbearer.client.id=tester\nsasl.oauthbearer.client.secret=for-tests\nsasl.oauthbearer.token.endpoint.url=" +
			issuer.URL,
	} {
		topic.Send(harness.Order(1))
		s.Ingest(1, 0, url, s.Settings("security.protocol=SASL_PLAINTEXT", "sasl.mechanism="+mechanism))
	}
	s.Fails(1, "SASL_AUTHENTICATION_FAILED", "ingest", url, "--retry-for", "0s",
		s.Settings("security.protocol=SASL_PLAINTEXT", "sasl.mechanism=PLAIN", user+"-not"))
}

func landsUnderAQuota(s *harness.Fixture, b *harness.Broker) {
	const events = 6000 // of 1 kB that does not compress, which is over what the quota allows in a burst
	quota := kadm.AlterClientQuotaEntry{
		Entity: kadm.ClientQuotaEntity{{Type: "client-id", Name: new("throttled")}},
		Ops:    []kadm.AlterClientQuotaOp{{Key: "consumer_byte_rate", Value: 300_000}},
	}
	_, err := b.Admin.AlterClientQuotas(s.Context(), []kadm.AlterClientQuotaEntry{quota})
	s.Must(err)
	topic, values := b.Topic(2), make([]string, events)
	for n := range values {
		padding := make([]byte, 750)
		_, _ = rand.Read(padding)
		values[n] = strings.Replace(harness.Order(n), "{", `{"padding":"`+base64.StdEncoding.EncodeToString(padding)+`",`, 1)
	}
	topic.Send(values...)
	s.Ingest(events*9/10, events/10, topic.URL, "--retry-for", "0s", s.Settings("client.id=throttled"))
}

func outlastsARestart(s *harness.Fixture, b *harness.Broker) {
	topic, dead := b.Topic(3), b.Topic(1)
	s.Contract(harness.OrdersYAML + "dead_letter_topic: " + dead.URL)
	p := s.Start("ingest", topic.URL, "--follow", "--commit-every", "100ms")
	topic.SendOrders(0, 1000)
	s.Eventually("events land", func() bool { return s.LedgerSum("events") > 0 })
	s.Script("../../integration/servers/kafka.sh", "restart")
	topic.SendOrders(1000, 2000)
	s.Eventually("all land", func() bool { return s.LedgerSum("events") == 2000 })
	s.Must(p.Process.Signal(syscall.SIGTERM))
	s.Exits(p, 0)
	s.HoldsOrders(2000, false)
	consume(dead, 200)
	if !strings.Contains(p.Said.String(), "retrying") {
		s.Errorf("the outage was not logged:\n%s", &p.Said)
	}
}
