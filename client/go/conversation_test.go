package callprep_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"callprep"
	pb "callprep/v1"
)

func said(role pb.Role, text string) *pb.ModelMessage {
	return &pb.ModelMessage{Role: role, Content: &pb.ModelMessage_Text{Text: text}}
}

func withParts(role pb.Role, parts ...*pb.Part) *pb.ModelMessage {
	return &pb.ModelMessage{Role: role, Content: &pb.ModelMessage_Parts{Parts: &pb.PartList{Parts: parts}}}
}

// typedTurn gives a question, a call and, unless output is empty, its result.
func typedTurn(id, output string) []*pb.ModelMessage {
	call := &pb.ToolCallPart{ToolCallId: id, ToolName: "read", InputJson: `{"id":9007199254740993}`}
	turn := []*pb.ModelMessage{
		said(pb.Role_ROLE_USER, "Read "+id),
		withParts(pb.Role_ROLE_ASSISTANT,
			&pb.Part{Kind: &pb.Part_Reasoning{Reasoning: &pb.ReasoningPart{Text: "hm"}}},
			&pb.Part{Kind: &pb.Part_ToolCall{ToolCall: call}}),
	}
	if output == "" {
		return turn
	}
	result := &pb.ToolResultPart{ToolCallId: id, ToolName: "read", Output: &pb.ToolOutput{Kind: &pb.ToolOutput_Text{Text: output}}}
	return append(turn, withParts(pb.Role_ROLE_TOOL, &pb.Part{Kind: &pb.Part_ToolResult{ToolResult: result}}))
}

func jsonTurn(id, output string) []json.RawMessage {
	turn := []json.RawMessage{
		fmt.Appendf(nil, `{"role": "user", "content": "Read %s"}`, id),
		fmt.Appendf(nil, `{"role": "assistant", "content": [{"type": "reasoning", "text": "hm"},
			{"type": "tool-call", "toolCallId": %q, "toolName": "read", "input": {"id": 9007199254740993}}]}`, id),
	}
	if output == "" {
		return turn
	}
	return append(turn, fmt.Appendf(nil, `{"role": "tool", "content": [{"type": "tool-result",
		"toolCallId": %q, "toolName": "read", "output": {"type": "text", "value": %q}}]}`, id, output))
}

// compareRuns plays a seeded run that switches between the two styles and breaks its stream.
func compareRuns[M any](
	t *testing.T, run *callprep.Conversation[M], turn func(id, output string) []M,
	unary func([]M) (*callprep.Pruned[M], error), equal func(M, M) bool,
) {
	defer run.Close()
	random := rand.New(rand.NewPCG(1, 2))
	var full, pruned []M
	for step := range 40 {
		added := turn(fmt.Sprint("c", step), strings.Repeat("word ", 60*random.IntN(4)))
		full = append(full, added...)
		given := [][]M{full, slices.Concat(pruned, added)}[random.IntN(2)]
		if random.IntN(8) == 0 {
			run.Close()
		}
		got, want := must(run.Prune(t.Context(), given)), must(unary(given))
		if !slices.EqualFunc(got.Messages, want.Messages, equal) || !proto.Equal(got.Report, want.Report) {
			t.Fatalf("step %d gave %v, not %v", step, got.Report, want.Report)
		}
		pruned = got.Messages
	}
	if len(pruned) >= len(full) {
		t.Error("nothing was pruned")
	}
}

func TestEveryStepEqualsAUnaryCall(t *testing.T) {
	client := connect(t, address)
	for _, options := range []callprep.Options{
		{Reasoning: "before-last-message", ToolCalls: "before-last-4-messages"},
		{Model: "openai:gpt-4o", MaxInputTokens: new(900), PinnedMessages: []int{0}},
	} {
		compareRuns(t, must(client.Conversation(options)), typedTurn,
			func(all []*pb.ModelMessage) (*callprep.Pruned[*pb.ModelMessage], error) {
				return client.PruneMessages(t.Context(), all, options)
			}, func(a, b *pb.ModelMessage) bool { return proto.Equal(a, b) })
		compareRuns(t, must(client.JSONConversation(nil, callprep.AISDK, options)), jsonTurn,
			func(all []json.RawMessage) (*callprep.Pruned[json.RawMessage], error) {
				return client.PruneJSONMessages(t.Context(), all, callprep.AISDK, options)
			}, func(a, b json.RawMessage) bool { return reflect.DeepEqual(a, b) })
	}
}

func TestMessageChangedInPlaceIsNoticed(t *testing.T) {
	run := must(connect(t, address).Conversation(callprep.Options{}))
	history := []*pb.ModelMessage{said(pb.Role_ROLE_USER, "Hi"), said(pb.Role_ROLE_ASSISTANT, "Hello")}
	must(run.Prune(t.Context(), history))
	history[1].Content = &pb.ModelMessage_Text{}
	if got := must(run.Prune(t.Context(), history)).Messages; !slices.Equal(got, history[:1]) {
		t.Errorf("got %v, want the caller's own first message", got)
	}
}

func TestPinsFollowTheirMessagesIntoThePrunedList(t *testing.T) {
	options := callprep.Options{Model: "team:coder", ToolCalls: "all", MaxInputTokens: new(600), PinnedMessages: []int{3}}
	run := must(connect(t, address).Conversation(options))
	pinned := said(pb.Role_ROLE_ASSISTANT, "Remember this")
	history := append(typedTurn("c", "ok"), pinned, said(pb.Role_ROLE_USER, "Go on"))
	for range 12 {
		history = must(run.Prune(t.Context(), history)).Messages
		history = append(history, said(pb.Role_ROLE_ASSISTANT, strings.Repeat("word ", 100)), said(pb.Role_ROLE_USER, "More"))
	}
	if len(history) > 24 || !slices.Contains(history, pinned) {
		t.Errorf("got %v", history)
	}
}

func TestStreamOutlivesTheContextOfAStep(t *testing.T) {
	var streams atomic.Int32
	count := grpc.WithStreamInterceptor(func(
		ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, options ...grpc.CallOption,
	) (grpc.ClientStream, error) {
		streams.Add(1)
		return open(ctx, desc, conn, method, options...)
	})
	run := must(connect(t, address, callprep.WithDialOptions(count)).Conversation(callprep.Options{}))
	history := typedTurn("c", "ok")
	for end := range history {
		ctx, cancel := context.WithCancel(t.Context())
		must(run.Prune(ctx, history[:end+1]))
		cancel()
	}
	if streams.Load() != 1 {
		t.Errorf("opened %d streams", streams.Load())
	}
}

// A mutedStream sends nothing while its replica is frozen.
type mutedStream struct {
	grpc.ClientStream
	isFrozen func() bool
}

func (s mutedStream) SendMsg(request any) error {
	if s.isFrozen() {
		return nil
	}
	return s.ClientStream.SendMsg(request)
}

func TestARunLeavesAReplicaThatFreezesUnderItsStream(t *testing.T) {
	var latest string
	var frozen atomic.Value
	streams := grpc.WithStreamInterceptor(func(
		ctx context.Context, desc *grpc.StreamDesc, channel *grpc.ClientConn, method string, open grpc.Streamer, options ...grpc.CallOption,
	) (grpc.ClientStream, error) {
		latest = channel.Target()
		stream, err := open(ctx, desc, channel, method, options...)
		return mutedStream{stream, func() bool { return frozen.Load() == channel.Target() }}, err
	})
	probes := grpc.WithUnaryInterceptor(func(ctx context.Context, _ string, _, _ any, _ *grpc.ClientConn, _ grpc.UnaryInvoker, _ ...grpc.CallOption) error {
		<-ctx.Done()
		return ctx.Err()
	})
	client := connect(t, address,
		callprep.WithReplicas("passthrough:///"+address), callprep.WithTimeout(time.Second), callprep.WithDialOptions(streams, probes))
	run := must(client.Conversation(callprep.Options{}))
	must(run.Prune(t.Context(), nil))
	frozen.Store(latest)
	if _, err := run.Prune(t.Context(), nil); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("got %v", err)
	}
	if _, err := run.Prune(t.Context(), nil); err != nil {
		t.Errorf("the next step went to the frozen replica again: %v", err)
	}
}
