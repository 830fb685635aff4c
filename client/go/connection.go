// A token never leaves this host in clear unless WithInsecure says so, and a TLS file that cannot
// be read is an error, never a reason to go on without it.

package callprep

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
)

const (
	maxRequestBytes = 64 << 20
	// Repairs and the report can make an answer larger than its request.
	maxResponseBytes = 4 * maxRequestBytes
)

// A ClientOption is a setting for [New].
type ClientOption func(*settings)

// WithReplicas adds addresses. Calls take turns over them, and go to the next when one is down.
// One that lets a call run out of time is passed over until it answers again.
func WithReplicas(addresses ...string) ClientOption {
	return func(s *settings) { s.addresses = append(s.addresses, addresses...) }
}

// WithTimeout bounds a call or one step of a conversation, retries included. Default: 30 s.
// A context's earlier deadline holds too.
func WithTimeout(timeout time.Duration) ClientOption {
	return func(s *settings) { s.timeout = timeout }
}

// WithRetryFor says how long to keep trying when every address is down or overloaded. With 0,
// each is tried once. Default: 10 s.
func WithRetryFor(limit time.Duration) ClientOption {
	return func(s *settings) { s.retryFor = limit }
}

// WithToken sends a bearer token. Beyond this host it needs [WithTLS] or [WithInsecure].
func WithToken(token string) ClientOption {
	return func(s *settings) { s.token = &token }
}

// WithTLS turns TLS on.
func WithTLS(files TLS) ClientOption {
	return func(s *settings) { s.tls = &files }
}

// WithInsecure lets the token leave this host without TLS, because a mesh encrypts the traffic.
func WithInsecure() ClientOption {
	return func(s *settings) { s.insecure = true }
}

// WithDialOptions passes options to gRPC, such as a stats handler for tracing.
func WithDialOptions(options ...grpc.DialOption) ClientOption {
	return func(s *settings) { s.dial = append(s.dial, options...) }
}

// TLS names PEM files, which [New] reads once. Its zero value trusts the system's authorities.
type TLS struct {
	// CAFile holds the authorities to trust.
	CAFile string
	// CertFile and KeyFile hold this client's certificate and key, for mutual TLS.
	CertFile, KeyFile string
	// ServerName is the name in the server's certificate, where it is not the address's host.
	ServerName string
}

type settings struct {
	addresses         []string
	timeout, retryFor time.Duration
	token             *string
	tls               *TLS
	insecure          bool
	dial              []grpc.DialOption
}

func defaults(address string) settings {
	return settings{addresses: []string{address}, timeout: 30 * time.Second, retryFor: 10 * time.Second}
}

var (
	notAnAddress = regexp.MustCompile(`^$|^https?:/`)
	oneLine      = regexp.MustCompile(`^[ -~]+$`)
)

func (s *settings) open() (*transport, error) {
	if slices.ContainsFunc(s.addresses, notAnAddress.MatchString) {
		return nil, invalid("address", "must be HOST:PORT or unix:PATH")
	}
	if s.timeout <= 0 {
		return nil, invalid("timeout", "must be positive")
	}
	options, err := s.dialOptions()
	if err != nil {
		return nil, err
	}
	t := &transport{timeout: s.timeout, retryFor: s.retryFor}
	t.turns.Store(rand.Uint32())
	for _, address := range s.addresses {
		replica, err := newReplica(func() (*grpc.ClientConn, error) { return grpc.NewClient(address, options...) })
		if err != nil {
			_ = t.close()
			return nil, invalid("address", err.Error())
		}
		t.replicas = append(t.replicas, replica)
	}
	return t, nil
}

func (s *settings) dialOptions() ([]grpc.DialOption, error) {
	security, err := s.tls.credentials()
	if err != nil {
		return nil, err
	}
	options := []grpc.DialOption{
		grpc.WithTransportCredentials(security),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxResponseBytes)),
		grpc.WithDisableServiceConfig(),
		grpc.WithDefaultServiceConfig(`{"loadBalancingConfig": [{"round_robin": {}}]}`),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second},
			MinConnectTimeout: 5 * time.Second,
		}),
	}
	if s.token != nil {
		token := strings.TrimSpace(strings.TrimPrefix(*s.token, byteOrderMark))
		if !oneLine.MatchString(token) {
			return nil, invalid("token", "must be one line of ASCII text")
		}
		if s.tls == nil && !s.insecure && slices.ContainsFunc(s.addresses, isRemote) {
			return nil, invalid("token", "would leave this host in clear; use WithTLS, or WithInsecure if a mesh encrypts")
		}
		options = append(options, grpc.WithPerRPCCredentials(bearer(token)))
	}
	return append(options, s.dial...), nil
}

func isRemote(address string) bool {
	if strings.HasPrefix(address, "unix:") || strings.HasPrefix(address, "unix-abstract:") {
		return false
	}
	host, _, _ := net.SplitHostPort(address)
	return !strings.EqualFold(host, "localhost") && !net.ParseIP(host).IsLoopback()
}

type bearer string

func (b bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{"authorization": "Bearer " + string(b)}, nil
}

func (bearer) RequireTransportSecurity() bool { return false }

func (t *TLS) credentials() (credentials.TransportCredentials, error) {
	if t == nil {
		return insecure.NewCredentials(), nil
	}
	var r reader
	ca, cert, key := r.pem("caFile", t.CAFile), r.pem("certFile", t.CertFile), r.pem("keyFile", t.KeyFile)
	if r.err != nil {
		return nil, r.err
	}
	config := &tls.Config{ServerName: t.ServerName}
	if t.CAFile != "" {
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(ca) {
			return nil, invalid("caFile", t.CAFile+" holds no PEM certificate")
		}
	}
	if t.CertFile != "" || t.KeyFile != "" {
		pair, err := tls.X509KeyPair(cert, key)
		if err != nil {
			return nil, invalid("keyFile", fmt.Sprintf("mutual TLS needs a certificate and its key: %v", err))
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return credentials.NewTLS(config), nil
}

const byteOrderMark = "\ufeff"

func (r *reader) pem(field, path string) []byte {
	if path == "" {
		return nil
	}
	content, err := os.ReadFile(path)
	if err != nil {
		r.note(invalid(field, err.Error()))
	}
	return bytes.TrimPrefix(content, []byte(byteOrderMark))
}
