package alert

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/sluice/sluice/internal/contract"
)

// webhook is where messages go. Its address may be a secret, so no error has any part of it.
type webhook struct{ address, format string }

var client = &http.Client{
	Timeout:       10 * time.Second,
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// webhookOf returns a webhook without an address if alerts are only logged.
func webhookOf(c *contract.Contract, rules contract.Alerts) (webhook, error) {
	w := webhook{rules.Webhook, rules.Format}
	if rules.WebhookEnv == "" {
		return w, nil
	}
	if w.address = strings.TrimSpace(os.Getenv(rules.WebhookEnv)); w.address == "" {
		return w, c.Errorf(rules.Line, "%s is not set; set it to the webhook's URL", rules.WebhookEnv)
	}
	if address, err := url.Parse(w.address); err != nil || address.Scheme != "http" && address.Scheme != "https" || address.Host == "" {
		return w, c.Errorf(rules.Line, "%s must hold a URL that begins with https:// or http://", rules.WebhookEnv)
	}
	return w, nil
}

func (w webhook) post(ctx context.Context, m *Message) error {
	body, err := m.encode(w.format)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, w.address, bytes.NewReader(body))
	if err != nil {
		return withoutAddress(err)
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := client.Do(request)
	if err != nil {
		return withoutAddress(err)
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("it answered with status %d", response.StatusCode)
	}
	return nil
}

// withoutAddress keeps only the kind of an error, since some services have their secret in the host's name.
func withoutAddress(err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno
	}
	switch {
	case errors.As(err, new(*net.DNSError)):
		return errors.New("its host was not found")
	case os.IsTimeout(err):
		return errors.New("it did not answer in time")
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return errors.New("its certificate is not trusted")
	}
	return errors.New("the connection failed")
}
