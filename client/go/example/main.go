// Command example resolves an alias, applies its settings to a request of the Anthropic SDK, prunes
// that request and sends it to a mock of Anthropic on this machine.
//
//	callprep serve --config examples/models.yaml
//	go run . [ADDRESS]
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/anthropics/anthropic-sdk-go/v2/packages/param"

	"callprep"
	pb "callprep/v1"
)

const alias = "team:chat"

func main() {
	address := callprep.DefaultAddress
	if len(os.Args) > 1 {
		address = os.Args[1]
	}
	if err := run(context.Background(), address); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, address string) error {
	client, err := callprep.New(address)
	if err != nil {
		return err
	}
	defer client.Close()

	model, err := client.ResolveModel(ctx, alias, callprep.ResolveOptions{})
	if err != nil {
		return err
	}
	if model.Api != "anthropic" {
		return fmt.Errorf("%s needs an SDK for %q", alias, model.Api)
	}
	params := anthropic.MessageNewParams{Messages: history()}
	headers := apply(model, &params)

	// Naming the alias brings in its own prune policy, if it has one.
	pruned, err := client.PruneRequest(ctx, params, callprep.Anthropic, callprep.Options{
		Model:         alias,
		ToolCallRules: []callprep.ToolCallRule{{Type: "before-last-message", Tools: []string{"search_help"}}},
	})
	if err != nil {
		return err
	}
	fmt.Printf("%d tokens became %d\n", pruned.Report.GetTokensBefore(), pruned.Report.GetTokensAfter())
	// The SDK now sends these bytes. Unmarshalling them into params would round big integers.
	param.SetJSON(pruned.JSON, &params)

	// For the real provider, use os.Getenv(model.ApiKeyEnv), and model.BaseUrl less its /v1.
	mock := httptest.NewServer(http.HandlerFunc(answer))
	defer mock.Close()
	sdk := anthropic.NewClient(option.WithoutEnvironmentDefaults(), option.WithBaseURL(mock.URL), option.WithAPIKey("mock"))
	reply, err := sdk.Messages.New(ctx, params, headers...)
	if err != nil {
		return err
	}
	fmt.Println("Reply:", reply.Content[0].Text)
	return nil
}

// apply puts the model's id, instructions, output limit and stop sequences in params, and gives its headers.
func apply(model *pb.ResolveModelResponse, params *anthropic.MessageNewParams) (headers []option.RequestOption) {
	settings := model.Settings
	params.Model = anthropic.Model(model.ModelId)
	params.MaxTokens = int64(cmp.Or(settings.GetMaxOutputTokens(), 1024)) // Anthropic requires it.
	params.StopSequences = settings.GetStopSequences().GetValues()
	for _, instruction := range model.Instructions {
		params.System = append(params.System, anthropic.TextBlockParam{Text: instruction.Content})
	}
	for name, value := range settings.GetHeaders() {
		headers = append(headers, option.WithHeader(name, value))
	}
	return headers
}

func history() []anthropic.MessageParam {
	return []anthropic.MessageParam{
		anthropic.NewUserMessage(anthropic.NewTextBlock("Where is my order?")),
		anthropic.NewAssistantMessage(
			anthropic.NewToolUseBlock("call_1", map[string]any{"query": "late orders"}, "search_help"),
			anthropic.NewToolUseBlock("call_2", json.RawMessage(`{"id":9007199254740993}`), "find_order"),
		),
		anthropic.NewUserMessage(
			anthropic.NewToolResultBlock("call_1", "Most orders arrive within five working days.", false),
			anthropic.NewToolResultBlock("call_2", "Shipped on Monday.", false),
		),
		anthropic.NewAssistantMessage(anthropic.NewTextBlock("It shipped on Monday.")),
		anthropic.NewUserMessage(anthropic.NewTextBlock("When will it arrive?")),
	}
}

// answer stands in for Anthropic.
func answer(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	fmt.Printf("The mock received: %s\n", body)
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprint(w, `{"type": "message", "role": "assistant", "content": [{"type": "text", "text": "By Friday."}]}`)
}
