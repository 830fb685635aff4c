package callprep

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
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
)

// A transport sends a request to the next replica, and tries again while a failure may pass.
type transport struct {
	replicas          []*grpc.ClientConn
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
		err = errors.Join(err, replica.Close())
	}
	return err
}

func (t *transport) nextTurn() int {
	return int(t.turns.Add(1) % uint32(len(t.replicas)))
}

// Invoke makes a unary call for the generated stub.
func (t *transport) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	payload, err := serialize(request.(proto.Message))
	if err != nil {
		return err
	}
	options = append([]grpc.CallOption{sendSerialized}, options...)
	return t.retrying(ctx, func(ctx context.Context, replica *grpc.ClientConn) error {
		return replica.Invoke(ctx, method, payload, reply, options...)
	})
}

// NewStream opens a plain stream for the generated stub.
func (t *transport) NewStream(
	ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption,
) (grpc.ClientStream, error) {
	return t.replicas[t.nextTurn()].NewStream(ctx, desc, method, options...)
}

// retrying runs attempt on each replica in turn, with a pause between rounds.
func (t *transport) retrying(ctx context.Context, attempt func(context.Context, *grpc.ClientConn) error) error {
	ctx, cancel := context.WithTimeout(ctx, t.timeout)
	defer cancel()
	giveUp, _ := ctx.Deadline()
	turn, pause := t.nextTurn(), firstPause
	for tries := 1; !t.closed.Load(); tries++ {
		err := attempt(ctx, t.replicas[(turn+tries)%len(t.replicas)])
		if err == nil {
			return nil
		}
		failure := asError(err)
		if !failure.mayPass() {
			return failure
		}
		if ctx.Err() != nil {
			return asError(ctx.Err())
		}
		if patience := time.Now().Add(t.retryFor); patience.Before(giveUp) {
			giveUp = patience
		}
		if tries%len(t.replicas) != 0 {
			continue
		}
		if time.Until(giveUp) <= pause {
			return failure
		}
		select {
		case <-time.After(pause/2 + rand.N(pause/2)):
		case <-ctx.Done():
			return asError(ctx.Err())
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
