package callprep

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	pb "callprep/v1"
)

// A Conversation is one agent run, which sends the server only what is new. Its answers equal those
// of a unary call with the whole history.
//
// It keeps a copy of the run's unpruned messages, and sends that again when its stream breaks, so a
// break never changes an answer. Calls from several goroutines take turns.
type Conversation[M any] struct {
	transport *transport
	start     *pb.StreamStart
	codec     codec[M]

	mu      sync.Mutex
	history history
	stream  *stream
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
	start = proto.CloneOf(start)
	return &Conversation[M]{
		transport: c.transport, start: start, codec: codec, history: history{pins: start.Options.PinnedMessages},
	}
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

// Prune prunes the full history, or the last pruned one with new messages appended. With any other
// list the run starts over. A call that fails leaves the run as it was.
func (c *Conversation[M]) Prune(ctx context.Context, messages []M) (*Pruned[M], error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	given, err := encodeAll(c.codec, messages, c.history.expected())
	if err != nil {
		return nil, err
	}
	next := c.history
	whole, pruned := len(next.sent), len(next.pruned)
	extendsPruned := hasPrefix(given, next.pruned)

	// With edits at the very end, a list may extend both. The longer match is the one meant.
	if hasPrefix(given, next.sent) && !(extendsPruned && pruned > whole) {
		next.sent = given
		next.followsPruned = next.followsPruned && len(next.changed) == 0
		return c.advance(ctx, next, messages, nil)
	}

	followsPruned := next.followsPruned || extendsPruned
	if extendsPruned && !next.restartFromPruned {
		next.sent, next.followsPruned = slices.Concat(next.sent, given[pruned:]), true
		// A long run outgrows a stream's limits, though the list in hand does not.
		if result, err := c.advance(ctx, next, messages, c.history.places()); !errors.Is(err, ErrLimitExceeded) {
			return result, err
		}
	}

	c.dropStream()
	next = history{sent: given, pins: next.pins, followsPruned: followsPruned}
	if followsPruned {
		next.pins = c.history.pinsInPruned()
	}
	return c.advance(ctx, next, messages, nil)
}

func hasPrefix(list, prefix []string) bool {
	return len(list) >= len(prefix) && slices.Equal(list[:len(prefix)], prefix)
}

// advance makes next the run's history, once the server has answered for it.
//
// given is the caller's list. Where that continues the last pruned one, places says where in it each
// earlier message stands untouched, or -1.
func (c *Conversation[M]) advance(ctx context.Context, next history, given []M, places []int) (*Pruned[M], error) {
	response, fresh, err := c.exchange(ctx, next)
	if err != nil {
		return nil, err
	}
	report, err := next.record(response, fresh, c.codec.rewrite)
	if err != nil {
		c.dropStream()
		return nil, asError(err)
	}
	c.history = next

	messages := make([]M, len(next.pruned))
	for place, index := range next.origins {
		_, edited := next.changed[index]
		own := index - len(next.sent) + len(given)
		if index < len(places) {
			own = places[index]
		}
		if edited || own < 0 {
			messages[place] = c.codec.decode(next.pruned[place])
		} else {
			messages[place] = given[own]
		}
	}
	return &Pruned[M]{messages, report}, nil
}

// exchange sends what the open stream lacks, or else everything on a fresh one.
func (c *Conversation[M]) exchange(ctx context.Context, next history) (response *pb.PruneStreamResponse, fresh bool, err error) {
	err = c.transport.retrying(ctx, func(ctx context.Context, replica *grpc.ClientConn) (err error) {
		if c.stream != nil {
			if response, err = c.stream.exchange(ctx, c.codec.request(next.sent[len(c.history.sent):])); err == nil {
				return nil
			}
			c.dropStream()
			// A stream that ended while it was idle says nothing about the replica whose turn it is.
			if failure := asError(err); !failure.mayPass() || failure.Reason == ErrOverloaded || ctx.Err() != nil {
				return err
			}
		}
		request := c.codec.request(next.sent)
		request.Start = proto.CloneOf(c.start)
		request.Start.Options.PinnedMessages = next.pins
		opened := newStream(ctx, replica)
		if response, err = opened.exchange(ctx, request); err == nil {
			c.stream, fresh = opened, true
		}
		return err
	})
	return response, fresh, err
}
