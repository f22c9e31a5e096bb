// Package properties reads the settings of Kafka and its schema registry, under
// the names that Kafka's Java clients and librdkafka use, and those of Iceberg
// catalogs, from where PyIceberg and iceberg-go keep them.
//
// They may hold secrets, so each process reads them for itself, from a file and
// its environment. A job carries only the file's path, and no error quotes a value.
package properties

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"

	javaproperties "github.com/magiconair/properties"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/base/textfile"
	"github.com/sluice/sluice/internal/lake/objects"
)

// envPrefix makes SLUICE_KAFKA_SASL_PASSWORD the property sasl.password.
const envPrefix = "SLUICE_KAFKA_"

// Properties are settings by name.
type Properties map[string]string

// Load reads a properties file, if one is named, and then the environment, which wins.
func Load(file string) (Properties, error) {
	all := Properties{}
	if file != "" {
		text, err := read(file, "the Kafka settings")
		if err != nil {
			return nil, err
		}
		loader := javaproperties.Loader{Encoding: javaproperties.UTF8, DisableExpansion: true}
		loaded, err := loader.LoadBytes(textfile.Decode(text))
		if err != nil {
			return nil, fault.Usagef("%s is not a properties file of NAME=VALUE lines", file)
		}
		for name, value := range loaded.Map() {
			all[name] = strings.TrimSpace(value)
		}
	}
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		if name, ok := strings.CutPrefix(name, envPrefix); ok && name != "CONFIG" {
			all[strings.ReplaceAll(strings.ToLower(name), "_", ".")] = value
		}
	}
	return all, nil
}

// fetched has the files that came from an object store, which a process reads once.
var fetched sync.Map

// read takes a file from this machine, or from a bucket that the machine's own credentials open.
func read(file, what string) (text []byte, err error) {
	if !objects.IsURI(file) {
		if text, err = os.ReadFile(file); err != nil {
			return nil, fault.Usagef("cannot read %s: %w", what, err)
		}
		return text, nil
	}
	if known, ok := fetched.Load(file); ok {
		return known.([]byte), nil
	}
	store, err := objects.At(file, nil)
	if err != nil {
		return nil, err
	}
	in, err := store.Open(file)
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", what, err)
	}
	defer in.Close()
	if text, err = io.ReadAll(in); err == nil {
		fetched.Store(file, text)
	}
	return text, err
}

// First returns the value of the first of names that is set.
func (p Properties) First(names ...string) string {
	for _, name := range names {
		if p[name] != "" {
			return p[name]
		}
	}
	return ""
}

// Each part of a TLS set-up has names for a PEM file, and names for the PEM itself.
var (
	authorityFiles, authorityTexts = []string{
		"ssl.ca.location", "ssl.truststore.location",
	}, []string{"ssl.ca.pem", "ssl.truststore.certificates"}
	certificateFiles, certificateTexts = []string{
		"ssl.certificate.location", "ssl.keystore.location",
	}, []string{"ssl.certificate.pem", "ssl.keystore.certificate.chain"}
	keyFiles, keyTexts = []string{"ssl.key.location", "ssl.keystore.location"}, []string{"ssl.key.pem", "ssl.keystore.key"}
)

const hostCheck = "ssl.endpoint.identification.algorithm"

// TLSNames lists the properties that TLS reads.
func TLSNames() (names []string) {
	for _, some := range [][]string{authorityFiles, authorityTexts, certificateFiles, certificateTexts, keyFiles, keyTexts} {
		names = append(names, some...)
	}
	return append(names, hostCheck, "ssl.truststore.type", "ssl.keystore.type")
}

// TLS builds a client's configuration from the ssl properties that have a prefix.
func (p Properties) TLS(prefix string) (*tls.Config, error) {
	authority, err1 := p.pem(prefix, authorityFiles, authorityTexts)
	certificate, err2 := p.pem(prefix, certificateFiles, certificateTexts)
	key, err3 := p.pem(prefix, keyFiles, keyTexts)
	if err := errors.Join(err1, err2, err3); err != nil {
		return nil, err
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if authority != nil {
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(authority) {
			return nil, fault.Usagef("%sssl.ca.location holds no PEM certificate; convert a JKS or PKCS #12 store with keytool or openssl",
				prefix)
		}
	}
	if certificate != nil || key != nil {
		pair, err := tls.X509KeyPair(certificate, key)
		if err != nil {
			return nil, fault.Usagef(
				"%[1]sssl.certificate.location and %[1]sssl.key.location must be a certificate and its unencrypted key, in PEM", prefix)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	if algorithm, isSet := p[prefix+hostCheck]; isSet && (algorithm == "" || algorithm == "none") {
		// Go cannot leave out the host name alone, so the chain is checked here.
		config.InsecureSkipVerify = true
		config.VerifyConnection = func(state tls.ConnectionState) error {
			options := x509.VerifyOptions{Roots: config.RootCAs, Intermediates: x509.NewCertPool()}
			for _, c := range state.PeerCertificates[1:] {
				options.Intermediates.AddCert(c)
			}
			_, err := state.PeerCertificates[0].Verify(options)
			return err
		}
	}
	return config, nil
}

func (p Properties) pem(prefix string, files, texts []string) ([]byte, error) {
	for i := range files {
		if text := p[prefix+texts[i]]; text != "" {
			return []byte(text), nil
		}
		if file := p[prefix+files[i]]; file != "" {
			text, err := os.ReadFile(file)
			if err != nil {
				return nil, fault.Usagef("%s%s: %w", prefix, files[i], errors.Unwrap(err))
			}
			return text, nil
		}
	}
	return nil, nil
}
