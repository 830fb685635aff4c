package callprep

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	pb "callprep/v1"
)

// A Conversation is one agent run. Each call prunes the list as given, as a unary call would, and
// sends only what follows the messages that it shares with the last list.
//
// It keeps a copy of that list, and a broken stream starts again unseen. Calls from several
// goroutines take turns.
type Conversation[M any] struct {
	transport *transport
	start     *pb.StreamStart
	codec     codec[M]

	mu sync.Mutex
	// The last history that was answered. An open stream holds it.
	last   history
	stream *stream
}

// Conversation starts an agent run of typed messages.
func (c *Client) Conversation(options Options) (*Conversation[*pb.ModelMessage], error) {
	wire, err := options.Proto()
	if err != nil {
		return nil, err
	}
	return newConversation(c, &pb.StreamStart{Options: wire}, typedCodec{}), nil
}

// JSONConversation starts an agent run of JSON messages. request is nil, or the provider's body
// without its messages, in any form that [Client.PruneRequest] takes.
func (c *Client) JSONConversation(request any, format Format, options Options) (*Conversation[json.RawMessage], error) {
	start, err := jsonStart(request, format, options)
	if err != nil {
		return nil, err
	}
	return newConversation(c, start, jsonCodec{}), nil
}

func newConversation[M any](c *Client, start *pb.StreamStart, codec codec[M]) *Conversation[M] {
	return &Conversation[M]{transport: c.transport, start: proto.CloneOf(start), codec: codec}
}

// Close ends the stream. A later Prune starts another.
func (c *Conversation[M]) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dropStream()
}

func (c *Conversation[M]) dropStream() {
	if c.stream != nil {
		c.stream.close()
		c.stream = nil
	}
}

// Prune prunes the list as given. A call that fails leaves the run as it was.
func (c *Conversation[M]) Prune(ctx context.Context, messages []M) (*Pruned[M], error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	texts, err := encodeAll(c.codec, messages, c.last.texts)
	if err != nil {
		return nil, err
	}
	var first *grpc.ClientConn
	if c.stream != nil {
		first = c.stream.channel
	}
	err = c.transport.retrying(ctx, first, func(ctx context.Context, channel *grpc.ClientConn) error {
		next, err := c.attempt(ctx, channel, texts)
		if err == nil {
			c.last = next
		}
		return err
	})
	if err != nil {
		return nil, err
	}

	pruned := make([]M, 0, len(messages))
	for index, message := range messages {
		forms, edited := c.last.changes[index]
		if !edited {
			pruned = append(pruned, message)
		}
		for _, form := range forms {
			pruned = append(pruned, c.codec.decode(form))
		}
	}
	return &Pruned[M]{pruned, c.last.report()}, nil
}

// attempt brings this channel's open stream to texts, or else a new one.
func (c *Conversation[M]) attempt(ctx context.Context, channel *grpc.ClientConn, texts []string) (history, error) {
	if c.stream != nil && c.stream.channel == channel {
		next, err := c.exchange(ctx, channel, c.last, texts)
		if err == nil {
			return next, nil
		}
		// A stream that ended while it was idle says nothing about its replica.
		if failure := asError(err); !failure.mayPass() || failure.Reason == ErrOverloaded || ctx.Err() != nil {
			return next, err
		}
	}
	c.dropStream()
	held, err := c.resume(ctx, channel, texts)
	if err != nil {
		return held, err
	}
	return c.exchange(ctx, channel, held, texts)
}

// resume starts anew. A run with pins replays its last history, so the server can move them.
func (c *Conversation[M]) resume(ctx context.Context, channel *grpc.ClientConn, texts []string) (history, error) {
	if c.last.pins == nil {
		return history{}, nil
	}
	held, err := c.exchange(ctx, channel, history{}, c.last.texts)
	// After a reload the last history may no longer fit, though the new one does.
	if err != nil && errors.Is(asError(err), ErrBudgetTooSmall) {
		return history{pins: c.last.pinsFor(texts)}, nil
	}
	return held, err
}

// exchange takes the stream from held to texts. It opens one if there is none, and drops one that fails.
func (c *Conversation[M]) exchange(
	ctx context.Context, channel *grpc.ClientConn, held history, texts []string,
) (next history, err error) {
	keep := held.shared(texts)
	request := c.codec.request(texts[keep:])
	if keep < len(held.texts) {
		request.KeepMessages = new(uint32(keep))
	}
	if c.stream == nil {
		request.Start = proto.CloneOf(c.start)
		request.Start.Pins = cmp.Or(held.pins, c.last.pins)
		c.stream = newStream(ctx, channel)
	}
	answer := &pb.PruneStreamResponse{}
	err = c.stream.exchange(ctx, request, answer)
	if err == nil {
		next, err = held.after(keep, texts, answer, c.codec.rewrite)
	}
	if err != nil {
		c.dropStream()
	}
	return next, err
}
