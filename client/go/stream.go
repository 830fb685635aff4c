package callprep

import (
	"context"
	"io"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	pb "callprep/v1"
)

// A stream is one PruneStream. It outlives the context of an exchange that succeeds,
// and ends with any that fails, so a late answer never reaches the next one.
type stream struct {
	channel *grpc.ClientConn
	life    context.Context
	close   context.CancelFunc
	call    grpc.ClientStream
}

func newStream(ctx context.Context, channel *grpc.ClientConn) *stream {
	life, cancel := context.WithCancel(context.WithoutCancel(ctx))
	return &stream{channel: channel, life: life, close: cancel}
}

func (s *stream) exchange(ctx context.Context, request, response proto.Message) error {
	defer context.AfterFunc(ctx, s.close)()
	err := s.send(request)
	if err == nil || err == io.EOF { // After EOF, receiving gives the status.
		err = s.call.RecvMsg(response)
	}
	if err == nil {
		return nil
	}
	s.close()
	if err == io.EOF {
		return &Error{Code: codes.Unavailable, Reason: ErrStreamClosed, Message: "the server ended the stream"}
	}
	return err
}

func (s *stream) send(request proto.Message) error {
	payload, err := serialize(request)
	if err == nil && s.call == nil {
		both := &grpc.StreamDesc{ServerStreams: true, ClientStreams: true}
		s.call, err = s.channel.NewStream(s.life, both, pb.CallprepService_PruneStream_FullMethodName, sendSerialized)
	}
	if err != nil {
		return err
	}
	return s.call.SendMsg(payload)
}
