package callprep

import (
	"encoding/json"
	"fmt"
	"strings"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	pb "callprep/v1"
)

// A codec turns one kind of message into the text by which a conversation keeps and compares it.
type codec[M any] interface {
	// encode gives expected itself where that is the message's text, which saves a copy.
	encode(message M, index int, expected string) (string, error)
	decode(text string) M
	request(texts []string) *pb.PruneStreamRequest
	rewrite(text string, rewrite *pb.Rewrite) ([]string, error)
}

// encodeAll copies the messages, so that a later change in place is seen as one. expected is the list
// that they most likely start with.
func encodeAll[M any](codec codec[M], messages []M, expected []string) (texts []string, err error) {
	texts = make([]string, len(messages))
	copy(texts, expected)
	for index, message := range messages {
		if texts[index], err = codec.encode(message, index, texts[index]); err != nil {
			return nil, err
		}
	}
	return texts, nil
}

type typedCodec struct{}

func (typedCodec) encode(message *pb.ModelMessage, index int, expected string) (string, error) {
	encoded, err := proto.MarshalOptions{Deterministic: true}.Marshal(message)
	if err != nil {
		return "", invalid(fmt.Sprintf("messages[%d]", index), err.Error())
	}
	if string(encoded) == expected {
		return expected, nil
	}
	return string(encoded), nil
}

func (typedCodec) decode(text string) *pb.ModelMessage {
	message := &pb.ModelMessage{}
	_ = proto.Unmarshal([]byte(text), message) // It comes from encode.
	return message
}

func (c typedCodec) request(texts []string) *pb.PruneStreamRequest {
	request := &pb.PruneStreamRequest{}
	for _, text := range texts {
		request.Messages = append(request.Messages, c.decode(text))
	}
	return request
}

func (c typedCodec) rewrite(_ string, rewrite *pb.Rewrite) ([]string, error) {
	return encodeAll(c, rewrite.GetMessages(), nil)
}

type jsonCodec struct{}

func (jsonCodec) encode(message json.RawMessage, index int, expected string) (string, error) {
	if expected != "" && string(message) == expected {
		return expected, nil
	}
	// Two values in one message would shift the index of every later one.
	if !utf8.Valid(message) || !json.Valid(message) {
		return "", refused(ErrMalformed, fmt.Sprintf("messages[%d]", index), "must be one JSON value, in UTF-8")
	}
	return string(message), nil
}

func (jsonCodec) decode(text string) json.RawMessage { return json.RawMessage(text) }

func (jsonCodec) request(texts []string) *pb.PruneStreamRequest {
	return &pb.PruneStreamRequest{MessagesJson: jsonArray(texts)}
}

func jsonArray(texts []string) string { return "[" + strings.Join(texts, ",") + "]" }

func (jsonCodec) rewrite(text string, rewrite *pb.Rewrite) ([]string, error) {
	messages, err := patched([]json.RawMessage{json.RawMessage(text)}, rewrite.GetPatch())
	texts := make([]string, len(messages))
	for place, message := range messages {
		texts[place] = string(message)
	}
	return texts, err
}
