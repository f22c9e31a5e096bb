package cli

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/base/fault"
)

// listenFlags say where a command takes HTTP.
type listenFlags struct {
	listen, certificate, key string
	// listener, if set, is bound to the address already.
	listener net.Listener
}

func (f *listenFlags) registerListen(command *cobra.Command, byDefault, usage string) {
	command.Flags().StringVar(&f.listen, "listen", byDefault, usage)
	f.registerTLS(command)
}

func (f *listenFlags) registerTLS(command *cobra.Command) {
	command.Flags().StringVar(&f.certificate, "tls-cert", "", "a PEM `FILE` with the certificate for HTTPS")
	command.Flags().StringVar(&f.key, "tls-key", "", "a PEM `FILE` with its key")
}

// isLoopback reports whether only this machine can reach an address to listen on.
func isLoopback(address string) (bool, error) {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return false, fault.Usagef("cannot listen on %q; give HOST:PORT, such as 127.0.0.1:8080", address)
	}
	ip, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && ip.IsLoopback(), nil
}

// server is an HTTP server that has its port.
type server struct {
	*http.Server
	listener net.Listener
	url      string
	// hasSuccessor is set if another server may go on with the socket.
	hasSuccessor bool
}

func (f *listenFlags) bind(ctx context.Context) (*server, error) {
	s := &server{url: "http://", Server: &http.Server{
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		ErrorLog: slog.NewLogLogger(slog.Default().Handler(), slog.LevelDebug), // any client can fail a handshake
	}}
	if f.certificate != "" || f.key != "" {
		pair, err := tls.LoadX509KeyPair(f.certificate, f.key)
		if err != nil {
			return nil, fault.Usagef("cannot use --tls-cert and --tls-key, which go together: %w", err)
		}
		s.url, s.TLSConfig = "https://", &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12}
	}
	s.listener, s.hasSuccessor = f.listener, f.listener != nil
	if s.listener == nil {
		var err error
		if s.listener, err = new(net.ListenConfig).Listen(ctx, "tcp", f.listen); err != nil {
			return nil, fault.Permanentf("%w", err)
		}
	}
	s.url += s.listener.Addr().String()
	return s, nil
}

// shutdownGrace is how long requests under way may take once a server is told to stop.
const shutdownGrace = 10 * time.Second

// handOver is how long open connections get to send a last request.
const handOver = 250 * time.Millisecond

// serve returns once stop is closed and the requests under way are answered.
func (s *server) serve(handler http.Handler, stop <-chan struct{}) error {
	var isDraining atomic.Bool
	s.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if isDraining.Load() {
			w.Header().Set("Connection", "close")
		}
		handler.ServeHTTP(w, r)
	})
	ended := make(chan error, 1)
	go func() {
		if s.TLSConfig != nil {
			ended <- s.ServeTLS(s.listener, "", "")
		} else {
			ended <- s.Serve(s.listener)
		}
	}()
	select {
	case err := <-ended:
		return err
	case <-stop:
	}
	if s.hasSuccessor { // Shutdown drops a request that arrives on an open connection, so those move to the next server first
		isDraining.Store(true)
		_ = s.listener.Close() // the socket stays open
		time.Sleep(handOver)
	}
	ctx, cancel := context.WithTimeout(context.Background(), shutdownGrace)
	defer cancel()
	if err := s.Shutdown(ctx); errors.Is(err, context.DeadlineExceeded) {
		return s.Close()
	}
	return nil
}
