package harness

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"math/big"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Broker is a Kafka cluster, in this process or real.
type Broker struct {
	*Fixture
	Address string
	options []kgo.Opt
	Admin   *kadm.Client
	// Compact makes the broker compact its topics now. A real one does so by itself.
	Compact func()
}

func Connect(t *testing.T, address string, options ...kgo.Opt) *Broker {
	b := &Broker{Fixture: &Fixture{T: t}, Address: address, options: options, Compact: func() {}}
	b.Admin = kadm.NewClient(b.Client())
	return b
}

func FakeCluster(t *testing.T, options ...kfake.Opt) *kfake.Cluster {
	cluster, err := kfake.NewCluster(options...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cluster.Close)
	return cluster
}

func FakeBroker(t *testing.T) *Broker {
	cluster := FakeCluster(t)
	b := Connect(t, cluster.ListenAddrs()[0])
	b.Compact = cluster.Compact
	return b
}

func (b *Broker) Client(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(slices.Concat(b.options, options,
		[]kgo.Opt{kgo.SeedBrokers(b.Address), kgo.MetadataMinAge(50 * time.Millisecond)})...)
	b.Must(err)
	b.Cleanup(client.Close)
	return client
}

type Topic struct {
	*Broker
	TopicName, URL string
	Partitions     int32
	sent           int32
}

// Topic makes a topic with settings given as name, value, and so on.
func (b *Broker) Topic(partitions int32, settings ...string) *Topic {
	t := &Topic{Broker: b, TopicName: "t-" + rand.Text(), Partitions: partitions}
	t.URL = "kafka://" + b.Address + "/" + t.TopicName
	t.Create(settings...)
	return t
}

func (t *Topic) Create(settings ...string) {
	t.Helper()
	configs := map[string]*string{}
	for i := 0; i < len(settings); i += 2 {
		configs[settings[i]] = &settings[i+1]
	}
	t.Eventually("the topic is made", func() bool {
		_, err := t.Admin.CreateTopic(t.Context(), t.Partitions, 1, configs, t.TopicName)
		return err == nil
	})
	t.AwaitMetadata()
}

// AwaitMetadata waits for a real broker, which learns of a change some time after its controller has answered.
func (t *Topic) AwaitMetadata() {
	t.Helper()
	t.Eventually("the broker knows the topic", func() bool { return t.KnownPartitions() == int(t.Partitions) })
}

func (t *Topic) KnownPartitions() (n int) {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &t.TopicName}}
	client := t.Client()
	defer client.Close()
	answer, err := request.RequestWith(t.Context(), client)
	t.Must(err)
	for _, p := range answer.Topics[0].Partitions {
		if p.ErrorCode == 0 {
			n++
		}
	}
	return n
}

func (t *Topic) Producer(options ...kgo.Opt) *kgo.Client {
	return t.Client(append(options, kgo.DefaultProduceTopic(t.TopicName),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.UnknownTopicRetries(-1))...)
}

func (t *Topic) Produce(records ...*kgo.Record) {
	t.Helper()
	producer := t.Producer()
	defer producer.Close()
	t.Must(producer.ProduceSync(t.Context(), records...).FirstErr())
}

// Send deals values out to the partitions in turn.
func (t *Topic) Send(values ...string) {
	t.Helper()
	records := make([]*kgo.Record, len(values))
	for i, value := range values {
		records[i] = &kgo.Record{Value: []byte(value), Partition: t.sent % t.Partitions}
		t.sent++
	}
	t.Produce(records...)
}

func (t *Topic) SendOrders(from, to int) { t.Send(slices.Collect(strings.Lines(Orders(from, to)))...) }

func (t *Topic) DeleteBefore(partition int32, offset int64) {
	t.Helper()
	offsets := kadm.Offsets{}
	offsets.AddOffset(t.TopicName, partition, offset, -1)
	deleted, err := t.Admin.DeleteRecords(t.Context(), offsets)
	t.Must(err)
	t.Must(deleted.Error())
}

// Certificate writes a self-signed certificate for 127.0.0.1 and its key to one PEM file.
func (s *Fixture) Certificate(name string) (path string, config *tls.Config) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	s.Must(err)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), NotAfter: time.Now().Add(time.Hour),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, IsCA: true, BasicConstraintsValid: true,
	}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	s.Must(err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	s.Must(err)
	text := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})...)
	pair, err := tls.X509KeyPair(text, text)
	s.Must(err)
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM(text)
	return s.Write(name, string(text)), &tls.Config{
		Certificates: []tls.Certificate{pair}, RootCAs: pool, ClientCAs: pool, ClientAuth: tls.RequireAndVerifyClientCert,
	}
}

// Settings writes a properties file, and returns the flag for it.
func (s *Fixture) Settings(lines ...string) string {
	return "--kafka-config=" + s.Write("kafka.properties", strings.Join(lines, "\n"))
}
