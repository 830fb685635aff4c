// callprep decides what a call sends and where, at first and after each failure. This file asks it.

package callprep

import (
	"bytes"
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	pb "callprep/v1"
)

// A call is one request of the application's, through all its attempts.
type call struct {
	*Adapter
	request *http.Request
	body    []byte
	history []byte // The body from the key of its history on, if this is a model call.
	route   *route
	door    door
	caller  string // The application's key.

	question *pb.AdaptCallRequest
	earlier  *prepared // The conversation's last request that a provider accepted, or nil.
	latest   *prepared // What callprep last answered for the conversation.
	routing  *pb.Routing
	attempt  *pb.FailedAttempt // The one under way.
}

func (a *Adapter) newCall(request *http.Request, route *route, body []byte) *call {
	origin, path := request.URL.Scheme+"://"+request.URL.Host, request.URL.EscapedPath()
	c := &call{Adapter: a, request: request, body: body, route: route, latest: &prepared{}}
	for _, name := range rules.KeyHeaders {
		c.caller += request.Header.Get(name)
	}
	c.question = &pb.AdaptCallRequest{
		Url: origin + path, Headers: map[string]string{}, Options: proto.CloneOf(a.wire), Shadow: a.options.Shadow,
		Providers: slices.Sorted(maps.Keys(a.options.Providers)), Failing: a.memory.failing(c.caller),
		Presigned: strings.HasPrefix(request.Header.Get("Authorization"), "AWS4-"),
	}
	if key, ok := request.Context().Value(routingKey{}).(string); ok {
		c.question.Options.RoutingKey = key
	}
	for _, name := range []string{rules.VersionHeader, rules.BetaHeader} {
		if values := request.Header.Values(name); values != nil {
			c.question.Headers[name] = strings.Join(values, ",")
		}
	}
	c.door = door{origin + route.Path.ReplaceAllString(path, ""), route, c.question.Headers[rules.VersionHeader]}
	if route.Kind == "" {
		c.history = body[max(bytes.Index(body, []byte(`"`+rules.APIs[route.API].History+`"`)), 0):]
		if c.earlier = a.memory.conversation(c.question.Options.RoutingKey, c.history); c.earlier != nil {
			c.latest, c.question.Memo = c.earlier, c.earlier.answer.Memo
		}
	}
	return c
}

// next gives the request to send, or nil if the call is given up.
func (c *call) next() (*outgoing, error) {
	var found *prepared
	ctx, log := c.request.Context(), c.options.Logger
	err := c.transport.hurrying(ctx, c.options.Patience, c.latest.channel, func(ctx context.Context, channel *grpc.ClientConn) (err error) {
		if found, err = c.ask(ctx, channel, c.latest); err == nil && found.answer.Verdict == pb.Verdict_VERDICT_ASK_WHOLE {
			found, err = c.ask(ctx, channel, &prepared{})
		}
		return err
	})
	if err != nil {
		if ctx.Err() != nil || asError(err).isRefusal() {
			return nil, err
		}
		if !c.down.Swap(true) {
			log.Warn("model calls go on without callprep until it answers again, and new conversations go on unpruned", "error", err)
		}
		return c.unprepared(err)
	}
	answer := found.answer
	for _, warning := range answer.Warnings {
		log.Warn(warning)
	}
	if answer.Verdict == pb.Verdict_VERDICT_GIVE_UP {
		return nil, nil
	}
	if c.routing = answer.Routing; c.routing.Name != "" {
		c.memory.noteName(c.door, answer.NewRouting)
	}
	if answer.Verdict == pb.Verdict_VERDICT_NOT_READY {
		return c.unprepared(asError(context.DeadlineExceeded))
	}
	if c.down.Swap(false) {
		log.Info("callprep answers again")
	}
	c.latest, c.attempt = found, &pb.FailedAttempt{Destination: found.destination().Id}
	request, err := c.addressed(found.destination(), answer.Url, found.sent)
	if report := answer.Report; err == nil && report != nil {
		answer.Report = nil // It is the application's to keep or change.
		tell(log, c.options.OnReport, report)
	}
	return request, err
}

// ask sends only how the body differs from base's.
func (c *call) ask(ctx context.Context, channel *grpc.ClientConn, base *prepared) (*prepared, error) {
	if len(base.answer.GetBase()) == 0 {
		base = &prepared{}
	}
	c.question.Base, c.question.Body = base.answer.GetBase(), difference(base.given, c.body)
	answer := &pb.AdaptCallResponse{}
	payload, err := serialize(c.question)
	if err == nil {
		err = channel.Invoke(ctx, pb.CallprepService_AdaptCall_FullMethodName, payload, answer, sendSerialized)
	}
	if err != nil {
		return nil, err
	}
	old, splice := base.sent, answer.Body
	sent := slices.Concat(old[:splice.GetHead()], splice.GetMiddle(), old[len(old)-int(splice.GetTail()):])
	answer.Body = nil
	return &prepared{c.door, c.question.Options.RoutingKey, c.history[:answer.Stem], c.body, sent, answer, channel}, nil
}

// again gives the request to send after a failure, or nil. With no response, the provider gave no answer.
func (c *call) again(response *http.Response, failure []byte) *outgoing {
	if c.request.Context().Err() != nil {
		return nil
	}
	if response != nil {
		c.attempt.Status = uint32(response.StatusCode)
	}
	c.attempt.Error = strings.ToValidUTF8(string(failure[:min(len(failure), int(rules.MaxErrorBytes))]), "\ufffd")
	c.noteHealth(failsOver(c.attempt.Status))
	c.question.Attempts = append(c.question.Attempts, c.attempt)
	defer func(last *pb.FailedAttempt) { last.Error = "" }(c.attempt) // callprep reads only the newest.
	request, err := c.next()
	if err != nil {
		c.options.Logger.Warn("a failed call is not tried again", "error", err)
	}
	return request
}

// accepted notes that the provider has taken the last request, so its conversation goes on from there.
func (c *call) accepted() {
	c.noteHealth(false)
	if !c.attempt.Unprepared && len(c.latest.stem) > 0 {
		c.memory.noteConversation(c.earlier, c.latest)
	}
}

func (c *call) noteHealth(failed bool) {
	if len(c.routing.Destinations) > 1 {
		c.memory.noteHealth(callerAt{c.caller, c.attempt.Destination}, failed)
	}
}

// isRefusal says whether callprep turned a call down. Any other failure is an outage.
func (e *Error) isRefusal() bool {
	_, isOwn := pb.ErrorReason_value["ERROR_REASON_"+string(e.Reason)]
	return isOwn && !e.mayPass() && e.Reason != ErrInternal
}

func difference(old, new []byte) *pb.Splice {
	most := min(len(old), len(new))
	head := longest(most, func(from, to int) bool { return bytes.Equal(old[from:to], new[from:to]) })
	tail := longest(most-head, func(from, to int) bool {
		return bytes.Equal(old[len(old)-to:len(old)-from], new[len(new)-to:len(new)-from])
	})
	return &pb.Splice{Head: uint32(head), Middle: new[head : len(new)-tail], Tail: uint32(tail)}
}

// longest finds, by halving, the length that two texts share. same compares a stretch of them.
func longest(most int, same func(from, to int) bool) (known int) {
	for known < most {
		if middle := (known + most + 1) / 2; same(known, middle) {
			known = middle
		} else {
			most = middle - 1
		}
	}
	return known
}
