package callprep

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	pb "callprep/v1"
)

// A Format is the shape of a JSON history.
type Format string

// The formats that the server reads.
const (
	AISDK           Format = "ai-sdk"
	OpenAIChat      Format = "openai-chat"
	OpenAIResponses Format = "openai-responses"
	Anthropic       Format = "anthropic"
	Gemini          Format = "gemini"
	// BedrockConverse has its bytes in base64, which is how [json.Marshal] writes a []byte.
	BedrockConverse Format = "bedrock-converse"
)

// Options say what to prune. [pb.PruneOptions] describes each field, with its default.
//
// An empty string, a nil pointer and a nil slice are unset, so the alias's policy holds. An empty slice
// that is not nil clears the alias's list. A string that is not exactly one of those listed is refused,
// never read as another.
type Options struct {
	// Reasoning is "all", "before-last-message" or "none".
	Reasoning string
	// ToolCalls is "all", "before-last-message", "before-last-N-messages" or "none".
	ToolCalls string
	// ToolCallRules take the place of ToolCalls where tools differ. They are applied in order.
	ToolCallRules []ToolCallRule
	// EmptyMessages is "remove" or "keep".
	EmptyMessages string

	Model                      string
	MaxInputTokens             *int
	FitWindow                  *bool
	LowWaterPercent            *int
	ReserveToolTokens          *int
	ReserveOutputTokens        *int
	PinnedMessages             []int
	PinnedTools                []string
	PinnedLatest               []string
	ProviderDropsStaleThinking *bool
	CallsOnServer              *bool
	SkipTokenCounts            *bool
	Explain                    *bool
	RoutingKey                 string
	// RecallTool, if it points to an empty name, turns the alias's off.
	RecallTool          *string
	PlaceCacheMarkers   *bool
	ShortenUserMessages *bool
}

// A ToolCallRule removes the calls of some tools, with their results and approvals.
type ToolCallRule struct {
	// Type is "all", "before-last-message" or "before-last-N-messages".
	Type string
	// Tools are those that the rule applies to. Nil: every tool. Empty but not nil: no tool.
	Tools []string
	// ExceptTools are those that it spares.
	ExceptTools []string
}

// Proto gives the options in their wire form, for use with [Client.RPC].
func (o Options) Proto() (*pb.PruneOptions, error) {
	var r reader
	wire := &pb.PruneOptions{
		ToolCalls:                  r.rules(o.ToolCalls, o.ToolCallRules),
		Model:                      o.Model,
		MaxInputTokens:             r.count("maxInputTokens", o.MaxInputTokens),
		FitWindow:                  o.FitWindow,
		LowWaterPercent:            r.count("lowWaterPercent", o.LowWaterPercent),
		ReserveToolTokens:          r.count("reserveToolTokens", o.ReserveToolTokens),
		ReserveOutputTokens:        r.count("reserveOutputTokens", o.ReserveOutputTokens),
		PinnedTools:                toolNames(o.PinnedTools),
		PinnedLatest:               toolNames(o.PinnedLatest),
		ProviderDropsStaleThinking: o.ProviderDropsStaleThinking,
		CallsOnServer:              o.CallsOnServer,
		SkipTokenCounts:            o.SkipTokenCounts,
		Explain:                    o.Explain,
		RoutingKey:                 o.RoutingKey,
		RecallTool:                 o.RecallTool,
		PlaceCacheMarkers:          o.PlaceCacheMarkers,
		ShortenUserMessages:        o.ShortenUserMessages,
	}
	for place, pin := range o.PinnedMessages {
		wire.PinnedMessages = append(wire.PinnedMessages, *r.count(fmt.Sprintf("pinnedMessages[%d]", place), &pin))
	}
	if o.PinnedMessages != nil && len(o.PinnedMessages) == 0 { // On the wire, an empty list is an unset one.
		wire.ClearPinnedMessages = new(true)
	}
	var err error
	wire.Reasoning, err = optionalEnum[pb.Reasoning]("reasoning", "REASONING_", o.Reasoning)
	r.note(err)
	wire.EmptyMessages, err = optionalEnum[pb.EmptyMessages]("emptyMessages", "EMPTY_MESSAGES_", o.EmptyMessages)
	r.note(err)
	if r.err != nil {
		return nil, r.err
	}
	return wire, nil
}

// A reader keeps the first error among the options.
type reader struct{ err error }

func (r *reader) note(err error) { r.err = cmp.Or(r.err, err) }

func (r *reader) count(field string, value *int) *uint32 {
	if value == nil {
		return nil
	}
	if *value < 0 || int64(*value) > math.MaxUint32 {
		r.note(invalid(field, fmt.Sprintf("%d is negative or too large", *value)))
	}
	return new(uint32(*value))
}

func (r *reader) rules(window string, rules []ToolCallRule) *pb.ToolCallRules {
	wire := &pb.ToolCallRules{}
	switch {
	case window == "" && rules == nil:
		return nil
	case window != "" && rules != nil:
		r.note(invalid("toolCalls", "set ToolCalls or ToolCallRules, not both"))
	case window != "" && window != "none":
		wire.Rules = []*pb.ToolCallRule{{KeepLastMessages: r.window("toolCalls", window)}}
	}
	for place, rule := range rules {
		wire.Rules = append(wire.Rules, &pb.ToolCallRule{
			KeepLastMessages: r.window(fmt.Sprintf("toolCalls[%d].type", place), rule.Type),
			Tools:            toolNames(rule.Tools),
			ExceptTools:      rule.ExceptTools,
		})
	}
	return wire
}

var lastMessages = regexp.MustCompile(`^before-last-([0-9]{1,9})-messages$`)

func (r *reader) window(field, value string) *uint32 {
	kept := 0
	if match := lastMessages.FindStringSubmatch(value); match != nil {
		kept, _ = strconv.Atoi(match[1]) // Nine digits always fit.
	} else if value == "before-last-message" {
		kept = 1
	} else if value != "all" {
		r.note(invalid(field, fmt.Sprintf(
			"%.80q is not all, before-last-message or before-last-N-messages with N in digits", value)))
	}
	return new(uint32(kept))
}

func toolNames(names []string) *pb.ToolNames {
	if names == nil {
		return nil
	}
	return &pb.ToolNames{Names: names}
}

type wireEnum interface {
	~int32
	protoreflect.Enum
}

// enum finds a value by the SDK's spelling of its name: FORMAT_OPENAI_CHAT is "openai-chat".
func enum[E wireEnum](field, prefix, name string) (E, error) {
	var choices []string
	values := E(0).Descriptor().Values()
	for place := 1; place < values.Len(); place++ {
		value := values.Get(place)
		spelling := strings.TrimPrefix(string(value.Name()), prefix)
		spelling = strings.ToLower(strings.ReplaceAll(spelling, "_", "-"))
		if spelling == name {
			return E(value.Number()), nil
		}
		choices = append(choices, spelling)
	}
	return 0, invalid(field, fmt.Sprintf("%.80q is not one of %s", name, strings.Join(choices, ", ")))
}

func optionalEnum[E wireEnum](field, prefix, name string) (E, error) {
	if name == "" {
		return 0, nil
	}
	return enum[E](field, prefix, name)
}
