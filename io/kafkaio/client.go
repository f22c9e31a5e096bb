// Package kafkaio reads records from a Kafka topic, each once, and publishes dead letters to one.
//
// Offsets live in the ledger, under the topic's id, so sluice joins no consumer
// group. A unit is ranges of offsets, which a reader fetches from the leaders
// itself. Only committed transactions are read.
package kafkaio

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/base/hint"
	"github.com/sluice/sluice/internal/base/resources"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/lake/properties"
)

// Cluster says how to reach brokers. It holds no secret, so it can travel with a job.
type Cluster struct {
	Brokers []string
	// Properties is the path of a file of Kafka's settings, or empty.
	Properties string
	// Run names those who share a connection.
	Run string
}

// Topic is a topic on a cluster.
type Topic struct {
	Cluster
	Name string
}

// ParseURL reads kafka://HOST:PORT/TOPIC, and checks the settings for it.
func ParseURL(address, propertiesFile, run string) (Topic, error) {
	brokers, name, err := contract.ParseKafkaURL(address)
	if err != nil {
		return Topic{}, fault.Usagef("%w", err)
	}
	t := Topic{Cluster{brokers, propertiesFile, run}, name}
	_, err = t.options()
	return t, err
}

// requestTimeout bounds one request with its retries, so that an outage is noticed and logged.
const requestTimeout = 10 * time.Second

var saslNames = []string{
	"sasl.mechanism", "sasl.mechanisms", "sasl.username", "sasl.password", "sasl.jaas.config",
	"sasl.oauthbearer.method", "sasl.oauthbearer.token.endpoint.url", "sasl.oauthbearer.client.id", "sasl.oauthbearer.client.secret",
	"sasl.oauthbearer.scope", "sasl.oauthbearer.extensions", "sasl.login.callback.handler.class", "sasl.client.callback.handler.class",
}

func (c Cluster) options() ([]kgo.Opt, error) {
	p, err := properties.Load(c.Properties)
	if err != nil {
		return nil, err
	}
	// Files made for other clients have settings that do not matter here, but one about security must not be passed over.
	known := slices.Concat(saslNames, properties.TLSNames(), []string{"security.protocol"})
	for name := range p {
		if group, _, _ := strings.Cut(name, "."); slices.Contains([]string{"ssl", "sasl", "security"}, group) &&
			!slices.Contains(known, name) {
			return nil, fault.Usagef("sluice does not know the Kafka setting %s; %s", name, hint.For(name, known))
		}
		if slices.Contains(known, name) && p["security.protocol"] == "" {
			return nil, fault.Usagef("%s is set, but security.protocol is not, so it would go unused; set that too", name)
		}
	}
	options := []kgo.Opt{kgo.SeedBrokers(c.Brokers...), kgo.ClientID(cmp.Or(p["client.id"], "sluice")), kgo.RetryTimeout(2 * time.Second)}
	protocol, protocols := strings.ToUpper(cmp.Or(p["security.protocol"], "PLAINTEXT")), []string{
		"PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL",
	}
	if !slices.Contains(protocols, protocol) {
		return nil, fault.Usagef("unknown security.protocol; %s", hint.For(protocol, protocols))
	}
	if strings.HasSuffix(protocol, "SSL") {
		config, err := p.TLS("")
		if err != nil {
			return nil, err
		}
		options = append(options, kgo.DialTLSConfig(config))
	}
	if strings.HasPrefix(protocol, "SASL") {
		mechanism, err := saslMechanism(p)
		if err != nil {
			return nil, err
		}
		options = append(options, kgo.SASL(mechanism))
	}
	return options, nil
}

func saslMechanism(p properties.Properties) (sasl.Mechanism, error) {
	name, jaas := strings.ToUpper(p.First("sasl.mechanism", "sasl.mechanisms")), p.JAAS()
	user, password := cmp.Or(p["sasl.username"], jaas["username"]), cmp.Or(p["sasl.password"], jaas["password"])
	mechanisms := map[string]sasl.Mechanism{
		"PLAIN":         plain.Auth{User: user, Pass: password}.AsMechanism(),
		"SCRAM-SHA-256": scram.Auth{User: user, Pass: password}.AsSha256Mechanism(),
		"SCRAM-SHA-512": scram.Auth{User: user, Pass: password}.AsSha512Mechanism(),
	}
	switch {
	case isIAM(name, p):
		return iamMechanism(p)
	case name == "OAUTHBEARER":
		return oauthMechanism(p)
	case mechanisms[name] == nil:
		return nil, fault.Usagef("set sasl.mechanism to PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER or AWS_MSK_IAM")
	case user == "" || password == "":
		return nil, fault.Usagef("%s needs sasl.username and sasl.password, or sasl.jaas.config", name)
	}
	return mechanisms[name], nil
}

func oauthMechanism(p properties.Properties) (sasl.Mechanism, error) {
	nextToken, err := p.SASLTokens()
	if err != nil {
		return nil, err
	}
	return oauth.Oauth(func(context.Context) (oauth.Auth, error) {
		token, err := nextToken()
		return oauth.Auth{Token: token, Extensions: p.SASLExtensions()}, err
	}), nil
}

// client returns the connections that a run's planner and readers share.
func (c Cluster) client() (*kgo.Client, error) {
	return resources.Shared(c.Run, fmt.Sprint("kafka ", c.Brokers), c.connect, func(client *kgo.Client) error {
		client.Close()
		return nil
	})
}

func (c Cluster) connect() (*kgo.Client, error) {
	options, err := c.options()
	if err != nil {
		return nil, err
	}
	client, err := kgo.NewClient(options...)
	if err != nil {
		return nil, fault.Usagef("cannot use the brokers %v: %w", c.Brokers, err)
	}
	return client, nil
}

func (t Topic) String() string { return "kafka://" + strings.Join(t.Brokers, ",") + "/" + t.Name }

// wrap says which topic an error is about.
func (t Topic) wrap(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		return fmt.Errorf("%s: the topic does not exist", t)
	}
	return fmt.Errorf("%s: %w", t, err)
}
