package callprep

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/genproto/googleapis/rpc/code"

	pb "callprep/v1"
)

// AdapterOptions are the optional arguments of [Client.Adapter].
type AdapterOptions struct {
	// Options say what to prune, over each alias's own policy.
	Options
	// Providers has a key for each other provider that an alias may lead to. An empty key allows one
	// that needs none.
	Providers map[string]string
	// Fallback has the model id that the SDK's own host gets for a name, if callprep is down and has
	// not yet said where that name leads.
	Fallback map[string]string
	// Shadow reports the cuts, and sends the history whole.
	Shadow bool
	// Patience is how long a call waits for callprep before it goes on without. Default: 1 s.
	Patience time.Duration
	// AnswerTimeout is how long each attempt waits for its answer to begin. Default: half of the time
	// to the request's deadline, if it has one and a failover model is left.
	AnswerTimeout time.Duration
	// OnReport is told what was done to each request.
	OnReport func(*pb.Report)
	// OnOutage is told of each call that goes on without callprep.
	OnOutage func(error)
	// Logger is told of each failover, and when an outage begins and ends. Default: [slog.Default].
	Logger *slog.Logger
	// Base sends the requests. Default: [http.DefaultTransport].
	Base http.RoundTripper
}

// An Adapter is an [http.RoundTripper] that prepares each model call on its way to the provider,
// and leaves requests that name no model alone. Goroutines may share one.
type Adapter struct {
	transport *transport
	options   AdapterOptions
	wire      *pb.PruneOptions
	invalid   error
	memory    *memory
	down      atomic.Bool
}

// Adapter makes an adapter. If the options are wrong, each model call through it says how.
func (c *Client) Adapter(options AdapterOptions) *Adapter {
	options.Patience = cmp.Or(options.Patience, time.Second)
	options.Logger = cmp.Or(options.Logger, slog.Default())
	if options.Base == nil {
		options.Base = http.DefaultTransport
	}
	a := &Adapter{transport: c.transport, options: options, memory: newMemory()}
	a.wire, a.invalid = options.Proto()
	switch {
	case options.Patience < 0:
		a.invalid = invalid("patience", "must be positive")
	case options.AnswerTimeout < 0:
		a.invalid = invalid("answerTimeout", "must be positive")
	case slices.Contains(slices.Collect(maps.Values(options.Fallback)), ""):
		a.invalid = invalid("fallback", "must give a model id for each name")
	}
	return a
}

// HTTPClient gives a client around a new [Adapter], as the SDKs' WithHTTPClient takes it.
func (c *Client) HTTPClient(options AdapterOptions) *http.Client {
	return &http.Client{Transport: c.Adapter(options)}
}

type routingKey struct{}

// ContextWithRoutingKey gives a context whose calls through an [Adapter] have this key, in place of
// the adapter's RoutingKey.
func ContextWithRoutingKey(ctx context.Context, key string) context.Context {
	return context.WithValue(ctx, routingKey{}, key)
}

// RoundTrip sends a request. An answer passes through unread, but for an error and a stream's opening
// events. A call that the adapter itself fails gets a 400, or a 503 if an outage is the cause.
func (a *Adapter) RoundTrip(request *http.Request) (*http.Response, error) {
	route := routeOf(request)
	if route == nil {
		return a.options.Base.RoundTrip(request)
	}
	// A buffer that has to grow would be most of a long run's step.
	body := bytes.NewBuffer(make([]byte, 0, min(max(request.ContentLength, 0), maxRequestBytes)+bytes.MinRead))
	_, err := body.ReadFrom(request.Body)
	if err = errors.Join(err, request.Body.Close()); err != nil {
		return nil, err
	}
	if a.invalid != nil {
		return refusal(request, a.invalid)
	}
	c := a.newCall(request, route, body.Bytes())
	next, err := c.next()
	if err != nil {
		return refusal(request, err)
	}
	for {
		response, failure, err := c.send(next)
		if err == nil && response.StatusCode < 400 && failure == nil {
			c.accepted()
			return response, nil
		}
		if next = c.again(response, failure); next == nil {
			return response, err
		}
		if response != nil {
			_ = response.Body.Close()
		}
	}
}

// routeOf gives nil for a request to leave alone.
func routeOf(request *http.Request) *route {
	isForm := strings.HasPrefix(request.Header.Get("Content-Type"), "multipart/")
	if request.Method != http.MethodPost || request.Body == nil || isForm || request.Header.Get("Content-Encoding") != "" {
		return nil
	}
	for place, route := range rules.Routes {
		if route.Path.MatchString(request.URL.EscapedPath()) {
			return &rules.Routes[place]
		}
	}
	return nil
}

// refusal gives an error in the providers' shape, since an SDK takes any other for a lost connection
// and tries again. A call that the application has ended keeps its error.
func refusal(request *http.Request, err error) (*http.Response, error) {
	if request.Context().Err() != nil {
		return nil, err
	}
	failure, status := asError(err), http.StatusBadRequest
	if failure.Reason == ErrUnavailable {
		status = http.StatusServiceUnavailable
	}
	body, err := json.Marshal(map[string]any{"type": "error", "error": map[string]any{
		"message": failure.Error(), "type": "callprep_error", "code": failure.Reason, "status": code.Code(failure.Code).String(),
	}})
	return &http.Response{
		StatusCode: status, Status: strconv.Itoa(status) + " " + http.StatusText(status),
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1, Header: http.Header{"Content-Type": {"application/json"}},
		Body: io.NopCloser(bytes.NewReader(body)), ContentLength: int64(len(body)), Request: request,
	}, err
}

// tell calls one of the application's callbacks, which cannot fail the call.
func tell[T any](logger *slog.Logger, callback func(T), news T) {
	defer func() {
		if problem := recover(); problem != nil {
			logger.Error("an adapter's callback failed; the call goes on", "panic", problem)
		}
	}()
	if callback != nil {
		callback(news)
	}
}
