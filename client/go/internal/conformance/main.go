// Command conformance is the Go client's runner. tests/conformance/README.md gives the protocol.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"google.golang.org/genproto/googleapis/rpc/code"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"callprep"
	pb "callprep/v1"
)

type object = map[string]any

type line struct {
	Op, RPC, Onto, ID           string
	Address                     json.RawMessage
	Fallback                    map[string]string
	Shadow                      bool
	PatienceMs, AnswerTimeoutMs int
	RoutingKey, URL             string
	Headers, Providers          map[string]string
	Token, Body, Settings       *string
	TimeoutMs, RetryForMs       *int
	callprep.TLS
	callprep.Filter
	Request  json.RawMessage
	Format   callprep.Format
	Messages []string
	Options  struct {
		callprep.Options
		ToolCalls json.RawMessage
	}
	Repeat int
}

func (l *line) options() callprep.Options {
	options, rules := l.Options.Options, l.Options.ToolCalls
	if rules != nil && json.Unmarshal(rules, &options.ToolCalls) != nil {
		check(json.Unmarshal(rules, &options.ToolCallRules))
	}
	return options
}

func (l *line) messages() (messages []json.RawMessage) {
	for _, text := range l.Messages {
		messages = append(messages, json.RawMessage(text))
	}
	return messages
}

func optional(text *string) any {
	if text == nil {
		return nil
	}
	return *text
}

type runner struct {
	client       *callprep.Client
	conversation *callprep.Conversation[json.RawMessage]
	adapter      *http.Client
	lists        map[string][]json.RawMessage
	nanos        []time.Duration
	reports      []*pb.Report
	outage       bool
}

var ctx = context.Background()

// timed makes a call as often as the line asks, and writes its last result.
func timed[T any](r *runner, l *line, call func() (T, error), write func(T) any) (any, error) {
	var result T
	for range max(l.Repeat, 1) {
		var err error
		started := time.Now()
		if result, err = call(); err != nil {
			return nil, err
		}
		r.nanos = append(r.nanos, time.Since(started))
	}
	return write(result), nil
}

func (r *runner) do(l *line) (result any, err error) {
	options, messages := l.options(), l.messages()
	switch l.Op {
	case "connect":
		return object{}, r.connect(l)
	case "call":
		return r.call(l)
	case "pruneMessages":
		return timed(r, l, func() (*callprep.Pruned[json.RawMessage], error) {
			return r.client.PruneJSONMessages(ctx, messages, l.Format, options)
		}, prunedList)
	case "pruneRequest":
		return timed(r, l, func() (*callprep.PrunedRequest, error) {
			return r.client.PruneRequest(ctx, *l.Body, l.Format, options)
		}, func(pruned *callprep.PrunedRequest) any {
			return object{"body": string(pruned.JSON), "report": protoJSON(pruned.Report)}
		})
	case "resolveModel":
		return timed(r, l, func() (*pb.ResolveModelResponse, error) {
			return r.client.ResolveModel(ctx, l.ID, callprep.ResolveOptions{Kind: l.Kind, Settings: optional(l.Settings), RoutingKey: l.RoutingKey})
		}, func(model *pb.ResolveModelResponse) any {
			failover := []string{}
			for _, each := range model.Failover {
				failover = append(failover, each.Provider+":"+each.ModelId)
			}
			return object{"provider": model.Provider, "modelId": model.ModelId, "settings": model.SettingsJson, "failover": failover}
		})
	case "prepareCall":
		return timed(r, l, func() (*callprep.PreparedCall, error) {
			return r.client.PrepareCall(ctx, *l.Body, l.Format, options)
		}, func(call *callprep.PreparedCall) any {
			targets := []string{}
			for _, each := range call.Targets {
				targets = append(targets, each.Model.Provider+":"+each.Model.ModelId)
			}
			return object{"body": string(call.JSON), "report": protoJSON(call.Report), "targets": targets}
		})
	case "adapter":
		r.adapter = r.client.HTTPClient(callprep.AdapterOptions{
			Options: options, Providers: l.Providers, Fallback: l.Fallback, Shadow: l.Shadow,
			Patience: time.Duration(l.PatienceMs) * time.Millisecond, AnswerTimeout: time.Duration(l.AnswerTimeoutMs) * time.Millisecond,
			OnReport: func(report *pb.Report) { r.reports = append(r.reports, report) },
			OnOutage: func(error) { r.outage = true },
		})
		return object{}, nil
	case "post":
		return timed(r, l, func() (object, error) { return r.post(l), nil }, func(answer object) any {
			reports := []any{}
			for _, report := range r.reports {
				reports = append(reports, protoJSON(report))
			}
			answer["reports"], answer["outage"] = reports, r.outage
			return answer
		})
	case "listModels":
		return timed(r, l, func() ([]*pb.ListedModel, error) { return r.client.ListModels(ctx, l.Filter) }, modelIDs)
	case "conversation":
		if r.conversation != nil {
			r.conversation.Close()
		}
		r.lists = nil
		r.conversation, err = r.client.JSONConversation(optional(l.Body), l.Format, options)
		return object{}, err
	case "step":
		history := slices.Concat(r.lists[l.Onto], messages)
		pruned, err := r.conversation.Prune(ctx, history)
		if err != nil {
			return nil, err
		}
		r.lists = map[string][]json.RawMessage{"full": history, "pruned": pruned.Messages}
		return prunedList(pruned), nil
	}
	return nil, errors.New("no such op: " + l.Op)
}

// post gives the answer's status and text, or 0 if there is none.
func (r *runner) post(l *line) object {
	r.reports, r.outage = nil, false
	request, err := http.NewRequest(http.MethodPost, l.URL, strings.NewReader(*l.Body))
	check(err)
	for name, value := range l.Headers {
		request.Header.Set(name, value)
	}
	response, err := r.adapter.Do(request)
	if err != nil {
		return object{"status": 0, "text": ""}
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	check(err)
	return object{"status": response.StatusCode, "text": string(text)}
}

func (r *runner) connect(l *line) (err error) {
	if r.client != nil {
		check(r.client.Close())
	}
	addresses := []string{""}
	if json.Unmarshal(l.Address, &addresses[0]) != nil {
		check(json.Unmarshal(l.Address, &addresses))
	}
	options := []callprep.ClientOption{callprep.WithReplicas(addresses[1:]...)}
	if l.Token != nil {
		options = append(options, callprep.WithToken(*l.Token))
	}
	if l.TLS != (callprep.TLS{}) {
		options = append(options, callprep.WithTLS(l.TLS))
	}
	if l.TimeoutMs != nil {
		options = append(options, callprep.WithTimeout(time.Duration(*l.TimeoutMs)*time.Millisecond))
	}
	if l.RetryForMs != nil {
		options = append(options, callprep.WithRetryFor(time.Duration(*l.RetryForMs)*time.Millisecond))
	}
	r.client, err = callprep.New(addresses[0], options...)
	return err
}

func (r *runner) call(l *line) (any, error) {
	switch stub := r.client.RPC(); l.RPC {
	case "PruneMessages":
		return unary(r, l, stub.PruneMessages, &pb.PruneMessagesRequest{})
	case "PruneJson":
		return unary(r, l, stub.PruneJson, &pb.PruneJsonRequest{})
	case "PrepareCall":
		return unary(r, l, stub.PrepareCall, &pb.PrepareCallRequest{})
	case "ResolveModel":
		return unary(r, l, stub.ResolveModel, &pb.ResolveModelRequest{})
	case "ListModels":
		return unary(r, l, stub.ListModels, &pb.ListModelsRequest{})
	}
	return nil, errors.New("no such RPC: " + l.RPC)
}

func unary[Q, A proto.Message](
	r *runner, l *line, rpc func(context.Context, Q, ...grpc.CallOption) (A, error), request Q,
) (any, error) {
	check(protojson.Unmarshal(l.Request, request))
	return timed(r, l, func() (proto.Message, error) { return rpc(ctx, request) }, protoJSON)
}

func prunedList(pruned *callprep.Pruned[json.RawMessage]) any {
	texts := []string{}
	for _, message := range pruned.Messages {
		texts = append(texts, string(message))
	}
	return object{"messages": texts, "report": protoJSON(pruned.Report)}
}

func modelIDs(models []*pb.ListedModel) any {
	ids := []string{}
	for _, model := range models {
		ids = append(ids, model.Id)
	}
	return object{"ids": ids}
}

func protoJSON(message proto.Message) any {
	text, err := protojson.Marshal(message)
	check(err)
	return json.RawMessage(text)
}

func (r *runner) answer(l *line) object {
	r.nanos = nil
	result, err := r.do(l)
	if failure, ok := errors.AsType[*callprep.Error](err); ok {
		metadata := map[string]string{}
		maps.Copy(metadata, failure.Metadata)
		return object{"error": object{
			"code": code.Code(failure.Code).String(), "reason": failure.Reason, "message": failure.Message, "metadata": metadata,
		}}
	}
	check(err)
	if l.Repeat > 0 {
		return object{"result": result, "nanos": r.nanos}
	}
	return object{"result": result}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	var r runner
	in, out := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	in.DisallowUnknownFields()
	for {
		var l line
		err := in.Decode(&l)
		if err == io.EOF {
			return
		}
		check(err)
		check(out.Encode(r.answer(&l)))
	}
}
