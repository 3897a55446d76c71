// Package hooklane is a client for Hooklane, a webhook delivery service. The generated messages
// are in the package hooklanev1.
package hooklane

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"

	"github.com/hooklane/hooklane/clients/go/hooklanev1"
)

// Client holds the generated clients over one connection, which is mended when it breaks.
// Goroutines may share it.
type Client struct {
	// Conn is the connection, for a client of your own making.
	Conn       grpc.ClientConnInterface
	Emitter    hooklanev1.EmitServiceClient
	Endpoints  hooklanev1.EndpointServiceClient
	Deliveries hooklanev1.DeliveryServiceClient
	EventTypes hooklanev1.EventTypeServiceClient
	Tokens     hooklanev1.TokenServiceClient

	connections             *connections
	tryTimeout, emitTimeout time.Duration
}

// Option is a setting for [NewClient].
type Option func(*settings)

type settings struct {
	caPEM                   []byte
	dial                    []grpc.DialOption
	tryTimeout, emitTimeout time.Duration
}

// WithCA gives certificates in PEM to trust for an https server, in place of the system's.
func WithCA(pem []byte) Option {
	return func(s *settings) { s.caPEM = pem }
}

// WithTryTimeout bounds each try of an emit. The default is 10 seconds.
func WithTryTimeout(limit time.Duration) Option {
	return func(s *settings) { s.tryTimeout = limit }
}

// WithEmitTimeout bounds a whole emit with its retries, if its context has no deadline. The default
// is 30 seconds.
func WithEmitTimeout(limit time.Duration) Option {
	return func(s *settings) { s.emitTimeout = limit }
}

// WithDialOptions adds gRPC's own options, such as interceptors for tracing.
func WithDialOptions(options ...grpc.DialOption) Option {
	return func(s *settings) { s.dial = append(s.dial, options...) }
}

// NewClient takes http://HOST:PORT, https://HOST:PORT or a bare HOST:PORT, which means https unless
// the host is loopback. The first call makes the connection.
func NewClient(server, token string, options ...Option) (*Client, error) {
	chosen := settings{tryTimeout: 10 * time.Second, emitTimeout: 30 * time.Second}
	for _, option := range options {
		option(&chosen)
	}
	if chosen.tryTimeout <= 0 || chosen.emitTimeout <= 0 {
		return nil, errors.New("a time limit must be more than zero")
	}
	token = strings.TrimSpace(token)
	if strings.ContainsFunc(token, func(r rune) bool { return r < ' ' || r > '~' }) {
		return nil, errors.New("the token holds characters that no token has")
	}
	scheme, address, err := locate(server)
	if err != nil {
		return nil, err
	}
	security, err := transportSecurity(scheme, chosen.caPEM)
	if err != nil {
		return nil, err
	}

	// Calls fail at once between reconnects, and the default pause outlasts an emit's retries.
	reconnect := backoff.DefaultConfig
	reconnect.BaseDelay, reconnect.MaxDelay = 100*time.Millisecond, reconnectPause
	dial := append([]grpc.DialOption{
		grpc.WithTransportCredentials(security),
		grpc.WithPerRPCCredentials(bearer(token)),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: reconnect, MinConnectTimeout: 5 * time.Second}),
		// By default, gRPC servers and proxies hang up on pings that are less than 5 minutes apart.
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 6 * time.Minute, Timeout: 20 * time.Second}),
	}, chosen.dial...)
	conn, err := newConnections(func() (*grpc.ClientConn, error) {
		return grpc.NewClient("dns:///"+address, dial...)
	})
	if err != nil {
		return nil, err
	}
	return &Client{
		Conn:       conn,
		Emitter:    hooklanev1.NewEmitServiceClient(conn),
		Endpoints:  hooklanev1.NewEndpointServiceClient(conn),
		Deliveries: hooklanev1.NewDeliveryServiceClient(conn),
		EventTypes: hooklanev1.NewEventTypeServiceClient(conn),
		Tokens:     hooklanev1.NewTokenServiceClient(conn),

		connections: conn,
		tryTimeout:  chosen.tryTimeout,
		emitTimeout: chosen.emitTimeout,
	}, nil
}

// Close ends the connection and the calls on it.
func (c *Client) Close() error {
	return c.connections.close()
}

func transportSecurity(scheme string, caPEM []byte) (credentials.TransportCredentials, error) {
	if scheme == "http" {
		return insecure.NewCredentials(), nil
	}
	config := &tls.Config{}
	if caPEM != nil {
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(caPEM) {
			return nil, errors.New("the CA holds no certificate in PEM")
		}
	}
	return credentials.NewTLS(config), nil
}

type bearer string

func (token bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{"authorization": "Bearer " + string(token)}, nil
}

func (bearer) RequireTransportSecurity() bool { return false }
