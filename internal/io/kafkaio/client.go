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
	"net/http"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/sluice/sluice/internal/fault"
	"github.com/sluice/sluice/internal/hint"
	"github.com/sluice/sluice/internal/properties"
	"github.com/sluice/sluice/internal/schemas/contract"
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
	"sasl.oauthbearer.scope", "sasl.oauthbearer.extensions", "sasl.login.callback.handler.class",
}

func (c Cluster) options() ([]kgo.Opt, error) {
	p, err := properties.Load(c.Properties)
	if err != nil {
		return nil, err
	}
	// Files made for other clients have settings that do not matter here, but one about security must not be passed over.
	known := slices.Concat(saslNames, properties.TLSNames(), []string{"security.protocol"})
	for name := range p {
		if group, _, _ := strings.Cut(name, "."); slices.Contains([]string{"ssl", "sasl", "security"}, group) && !slices.Contains(known, name) {
			return nil, fault.Usagef("sluice does not know the Kafka setting %s; %s", name, hint.For(name, known))
		}
		if slices.Contains(known, name) && p["security.protocol"] == "" {
			return nil, fault.Usagef("%s is set, but security.protocol is not, so it would go unused; set that too", name)
		}
	}
	options := []kgo.Opt{kgo.SeedBrokers(c.Brokers...), kgo.ClientID(cmp.Or(p["client.id"], "sluice")), kgo.RetryTimeout(2 * time.Second)}
	protocol, protocols := strings.ToUpper(cmp.Or(p["security.protocol"], "PLAINTEXT")), []string{"PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"}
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

var jaasOption = regexp.MustCompile(`([\w.]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|'([^']*)'|([^\s;]+))`)

// jaasOptions returns the options of sasl.jaas.config.
func jaasOptions(p properties.Properties) map[string]string {
	options, unescape := map[string]string{}, strings.NewReplacer(`\"`, `"`, `\\`, `\`)
	for _, match := range jaasOption.FindAllStringSubmatch(p["sasl.jaas.config"], -1) {
		options[match[1]] = unescape.Replace(match[2]) + match[3] + match[4]
	}
	return options
}

func saslMechanism(p properties.Properties) (sasl.Mechanism, error) {
	name, jaas := strings.ToUpper(p.First("sasl.mechanism", "sasl.mechanisms")), jaasOptions(p)
	user, password := cmp.Or(p["sasl.username"], jaas["username"]), cmp.Or(p["sasl.password"], jaas["password"])
	mechanisms := map[string]sasl.Mechanism{
		"PLAIN":         plain.Auth{User: user, Pass: password}.AsMechanism(),
		"SCRAM-SHA-256": scram.Auth{User: user, Pass: password}.AsSha256Mechanism(),
		"SCRAM-SHA-512": scram.Auth{User: user, Pass: password}.AsSha512Mechanism(),
	}
	switch {
	case name == "OAUTHBEARER":
		return oauthMechanism(p, jaas)
	case mechanisms[name] == nil:
		return nil, fault.Usagef("set sasl.mechanism to PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER")
	case user == "" || password == "":
		return nil, fault.Usagef("%s needs sasl.username and sasl.password, or sasl.jaas.config", name)
	}
	return mechanisms[name], nil
}

// oauthMechanism gets tokens from a file: URL, or from an endpoint with the client's credentials.
func oauthMechanism(p properties.Properties, jaas map[string]string) (sasl.Mechanism, error) {
	endpoint, err := url.Parse(p["sasl.oauthbearer.token.endpoint.url"])
	if err != nil || endpoint.Scheme == "" {
		return nil, fault.Usagef("OAUTHBEARER needs sasl.oauthbearer.token.endpoint.url: that of the issuer, or a file: URL with the token")
	}
	extensions := map[string]string{}
	for pair := range strings.SplitSeq(p["sasl.oauthbearer.extensions"], ",") {
		if name, value, ok := strings.Cut(pair, "="); ok {
			extensions[name] = value
		}
	}
	for option, value := range jaas {
		if name, ok := strings.CutPrefix(option, "extension_"); ok {
			extensions[name] = value
		}
	}
	tokens := (&clientcredentials.Config{
		TokenURL: endpoint.String(), Scopes: strings.Fields(cmp.Or(p["sasl.oauthbearer.scope"], jaas["scope"])),
		ClientID: cmp.Or(p["sasl.oauthbearer.client.id"], jaas["clientId"]), ClientSecret: cmp.Or(p["sasl.oauthbearer.client.secret"], jaas["clientSecret"]),
	}).TokenSource(context.WithValue(context.Background(), oauth2.HTTPClient, &http.Client{Timeout: requestTimeout}))
	return oauth.Oauth(func(context.Context) (oauth.Auth, error) {
		if endpoint.Scheme == "file" {
			token, err := os.ReadFile(endpoint.Path)
			return oauth.Auth{Token: strings.TrimSpace(string(token)), Extensions: extensions}, err
		}
		token, err := tokens.Token()
		if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok { // its text has the answer's body, which may repeat a secret
			return oauth.Auth{}, fmt.Errorf("the token endpoint answered %d", refused.Response.StatusCode)
		} else if err != nil {
			return oauth.Auth{}, err
		}
		return oauth.Auth{Token: token.AccessToken, Extensions: extensions}, nil
	}), nil
}

// clients lets a run's planner and readers share their connections.
var clients = struct {
	sync.Mutex
	open map[string]*kgo.Client
}{open: map[string]*kgo.Client{}}

func (c Cluster) key() string { return fmt.Sprint(c.Run, c.Brokers) }

func (c Cluster) client() (*kgo.Client, error) {
	clients.Lock()
	defer clients.Unlock()
	if clients.open[c.key()] == nil {
		options, err := c.options()
		if err != nil {
			return nil, err
		}
		client, err := kgo.NewClient(options...)
		if err != nil {
			return nil, fault.Usagef("cannot use the brokers %v: %w", c.Brokers, err)
		}
		clients.open[c.key()] = client
	}
	return clients.open[c.key()], nil
}

// Close ends this process's connections to the cluster.
func (c Cluster) Close() {
	clients.Lock()
	defer clients.Unlock()
	if client := clients.open[c.key()]; client != nil {
		client.Close()
		delete(clients.open, c.key())
	}
}

func (t Topic) String() string { return "kafka://" + strings.Join(t.Brokers, ",") + "/" + t.Name }

// trouble says which topic an error is about.
func (t Topic) trouble(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		return fmt.Errorf("%s: the topic does not exist", t)
	}
	return fmt.Errorf("%s: %w", t, err)
}
