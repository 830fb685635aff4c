package callprep

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"
)

const (
	firstPause   = 25 * time.Millisecond
	longestPause = 500 * time.Millisecond
	// Long enough for a connection to move to another worker, and short beside a model call.
	hurriedRetryFor = 100 * time.Millisecond
)

// A transport sends a request to the next replica, and tries again while a failure may pass.
type transport struct {
	replicas          []*replica
	timeout, retryFor time.Duration
	turns             atomic.Uint32
	closed            atomic.Bool
}

func (t *transport) close() error {
	if t.closed.Swap(true) {
		return nil
	}
	var err error
	for _, replica := range t.replicas {
		err = errors.Join(err, replica.close())
	}
	return err
}

// Invoke makes a unary call for the generated stub.
func (t *transport) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	payload, err := serialize(request.(proto.Message))
	if err != nil {
		return err
	}
	options = append([]grpc.CallOption{sendSerialized}, options...)
	return t.retrying(ctx, nil, func(ctx context.Context, channel *grpc.ClientConn) error {
		return channel.Invoke(ctx, method, payload, reply, options...)
	})
}

// NewStream opens a plain stream for the generated stub.
func (t *transport) NewStream(
	ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption,
) (grpc.ClientStream, error) {
	answering, silent := t.order(nil)
	return append(answering, silent...)[0].channel.Load().NewStream(ctx, desc, method, options...)
}

type attempt func(context.Context, *grpc.ClientConn) error

// retrying runs an attempt on each replica in turn, with a pause between rounds. first may be nil.
func (t *transport) retrying(ctx context.Context, first *grpc.ClientConn, try attempt) error {
	answering, silent := t.order(first)
	return t.rounds(ctx, append(answering, silent...), t.timeout, t.retryFor, try)
}

// hurrying is retrying for a caller who can go on without an answer. It tries only replicas that
// are in the rotation, and if none of them answers, they all leave it.
func (t *transport) hurrying(ctx context.Context, patience time.Duration, first *grpc.ClientConn, try attempt) error {
	answering, _ := t.order(first)
	if len(answering) == 0 {
		return &Error{Code: codes.Unavailable, Reason: ErrUnavailable, Message: "the server is still down"}
	}
	err := t.rounds(ctx, answering, patience, hurriedRetryFor, try)
	if err != nil && ctx.Err() == nil && asError(err).mayPass() {
		for _, replica := range answering {
			replica.leave()
		}
	}
	return err
}

// order gives the replicas that are in the rotation, and the others. They start from the one
// that has the channel first, or else from the one whose turn it is.
func (t *transport) order(first *grpc.ClientConn) (answering, silent []*replica) {
	for _, replica := range t.replicas {
		if replica.silent.Load() {
			silent = append(silent, replica)
		} else {
			answering = append(answering, replica)
		}
	}
	turn := slices.IndexFunc(answering, func(r *replica) bool { return r.channel.Load() == first })
	if turn < 0 {
		turn = int(t.turns.Add(1) % uint32(max(len(answering), 1)))
	}
	return slices.Concat(answering[turn:], answering[:turn]), silent
}

func (t *transport) rounds(ctx context.Context, replicas []*replica, timeout, retryFor time.Duration, try attempt) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	giveUp, _ := ctx.Deadline()
	pause := firstPause
	for tries := 0; !t.closed.Load(); tries++ {
		if ctx.Err() != nil {
			return asError(ctx.Err())
		}
		replica := replicas[tries%len(replicas)]
		channel := replica.channel.Load()
		err := try(ctx, channel)
		if err == nil {
			return nil
		}
		failure := asError(err)
		if failure.mayPass() && ctx.Err() != nil {
			failure = asError(ctx.Err())
		}
		if failure.Code == codes.DeadlineExceeded {
			replica.hung(channel, t.timeout)
		}
		if !failure.mayPass() || ctx.Err() != nil {
			return failure
		}
		if limit := time.Now().Add(retryFor); limit.Before(giveUp) {
			giveUp = limit
		}
		if (tries+1)%len(replicas) != 0 {
			continue
		}
		if time.Until(giveUp) <= pause {
			return failure
		}
		select {
		case <-time.After(pause/2 + rand.N(pause/2)):
		case <-ctx.Done():
		}
		pause = min(2*pause, longestPause)
	}
	return &Error{Code: codes.Canceled, Reason: "CANCELLED", Message: "the client is closed"}
}

func (e *Error) mayPass() bool {
	// RST_STREAM is a reset by a proxy or a dying server, which is no fault in the service.
	return e.Code == codes.Unavailable || e.Code == codes.Canceled || e.Reason == ErrOverloaded ||
		e.Code == codes.Internal && strings.Contains(e.Message, "RST_STREAM")
}

// serialize gives the request's bytes, unless the server would refuse that many.
func serialize(request proto.Message) ([]byte, error) {
	payload, err := proto.Marshal(request)
	if err != nil {
		return nil, invalid("request", err.Error())
	}
	if size := len(payload); size > maxRequestBytes {
		return nil, &Error{
			codes.InvalidArgument, ErrLimitExceeded,
			fmt.Sprintf("too many request bytes: %d, and the limit is %d", size, maxRequestBytes),
			map[string]string{"what": "request bytes", "value": strconv.Itoa(size), "limit": strconv.Itoa(maxRequestBytes)},
		}
	}
	return payload, nil
}

// sendSerialized makes a call take its requests as the bytes from serialize.
var sendSerialized = grpc.ForceCodecV2(serializedCodec{encoding.GetCodecV2(protocodec.Name)})

type serializedCodec struct{ encoding.CodecV2 }

func (serializedCodec) Marshal(payload any) (mem.BufferSlice, error) {
	return mem.BufferSlice{mem.SliceBuffer(payload.([]byte))}, nil
}
