package objects

import (
	"context"
	"net"
	"net/http"
	"time"
)

// stall is how long a connection may bring and take nothing while it is waited for.
var stall = time.Minute

// Tune sets a transport up so that a server which stops in the middle is an outage, and no hang.
func Tune(t *http.Transport) {
	t.MaxIdleConnsPerHost, t.IdleConnTimeout = 32, stall/2
	dialer := net.Dialer{Timeout: stall / 2}
	t.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		connection, err := dialer.DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return watched{connection}, nil
	}
}

// watched moves both deadlines with each read and write, since the wait for an answer begins before a request is sent.
type watched struct{ net.Conn }

func (w watched) Read(p []byte) (int, error) {
	_ = w.SetDeadline(time.Now().Add(stall)) // if it is closed, the read says so
	return w.Conn.Read(p)
}

func (w watched) Write(p []byte) (int, error) {
	_ = w.SetDeadline(time.Now().Add(stall))
	return w.Conn.Write(p)
}
