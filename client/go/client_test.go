package callprep_test

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"callprep"
	pb "callprep/v1"
)

func TestMistypedOptionsAreRefusedByName(t *testing.T) {
	for field, options := range map[string]callprep.Options{
		"reasoning":         {Reasoning: "ALL"},
		"emptyMessages":     {EmptyMessages: "unspecified"},
		"toolCalls":         {ToolCalls: "before-last-two-messages"},
		"toolCalls[1].type": {ToolCallRules: []callprep.ToolCallRule{{Type: "all"}, {Type: "none"}}},
		"maxInputTokens":    {MaxInputTokens: new(-1)},
		"pinnedMessages[1]": {PinnedMessages: []int{0, -1}},
	} {
		_, err := options.Proto()
		wantRefusal(t, err, callprep.ErrInvalidField, field)
	}
}

func TestBudgetOfZeroIsNotTakenForNoBudget(t *testing.T) {
	_, err := connect(t, address).PruneRequest(t.Context(), "[]", callprep.AISDK, callprep.Options{MaxInputTokens: new(0)})
	if !errors.Is(err, callprep.ErrInvalidField) || status.Code(err) != codes.InvalidArgument {
		t.Errorf("got %v", err)
	}
}

func TestMessageThatIsNotOneJSONValueIsRefused(t *testing.T) {
	client, hi := connect(t, address), `{"role":"user","content":"Hi"}`
	for _, text := range []string{"", hi + "," + hi, "\"\xff\""} {
		messages := []json.RawMessage{json.RawMessage(hi), json.RawMessage(text)}
		_, err := client.PruneJSONMessages(t.Context(), messages, callprep.AISDK, callprep.Options{})
		wantRefusal(t, err, callprep.ErrMalformed, "messages[1]")
	}
}

func TestSettingsMayBeTextValueOrProto(t *testing.T) {
	client := connect(t, address)
	for _, settings := range []any{
		`{"seed":9007199254740993}`,
		map[string]any{"seed": int64(9007199254740993)},
		&pb.CallSettings{Seed: new(int64(9007199254740993))},
	} {
		model := must(client.ResolveModel(t.Context(), "team:chat", callprep.ResolveOptions{Settings: settings}))
		if model.Settings.GetSeed() != 9007199254740993 || model.Settings.GetMaxOutputTokens() != 4096 {
			t.Errorf("%T gave %v", settings, model.Settings)
		}
	}
}

// A client connects on its first call, and these make none.
func TestTokenLeavesTheHostOnlyOverTLSOrByConsent(t *testing.T) {
	token := callprep.WithToken("\ufeffsecret\r\n")
	for _, remote := range []string{"callprep.test:1", "localhost.test:1", "127.0.0.1.test:1"} {
		_, err := callprep.New("127.0.0.1:1", token, callprep.WithReplicas(remote))
		wantRefusal(t, err, callprep.ErrInvalidField, "token")
		connect(t, remote, token, callprep.WithTLS(callprep.TLS{}))
		connect(t, remote, token, callprep.WithInsecure())
	}
	connect(t, "localhost:1", token, callprep.WithReplicas("[::1]:1", "unix:callprep.sock"))
}

func TestBadSettingsAreRefusedByName(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "missing.pem")
	for _, test := range []struct {
		field  string
		option callprep.ClientOption
	}{
		{"address", callprep.WithReplicas("http://127.0.0.1:1")},
		{"timeout", callprep.WithTimeout(0)},
		{"token", callprep.WithToken("")},
		{"token", callprep.WithToken("two\nlines")},
		{"caFile", callprep.WithTLS(callprep.TLS{CAFile: missing})},
		{"caFile", callprep.WithTLS(callprep.TLS{CAFile: os.DevNull})},
		{"keyFile", callprep.WithTLS(callprep.TLS{CertFile: os.DevNull})},
	} {
		_, err := callprep.New(address, test.option)
		wantRefusal(t, err, callprep.ErrInvalidField, test.field)
	}
}

func TestCallsPassOverAReplicaThatIsDown(t *testing.T) {
	folder := t.TempDir()
	up, stop := serve("unix:" + filepath.Join(folder, "up"))
	defer stop()
	client := connect(t, up, callprep.WithReplicas("unix:"+filepath.Join(folder, "down")), callprep.WithRetryFor(0))
	for range 4 {
		if _, err := client.ResolveModel(t.Context(), "team:chat", callprep.ResolveOptions{}); err != nil {
			t.Error(err)
		}
	}
}

func TestContextEndsAStepThatGetsNoAnswer(t *testing.T) {
	silent := must(net.Listen("tcp", "127.0.0.1:0"))
	defer silent.Close()
	run := must(connect(t, silent.Addr().String()).Conversation(callprep.Options{}))

	late, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if _, err := run.Prune(late, nil); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
	cancelled, cancel := context.WithCancel(t.Context())
	time.AfterFunc(20*time.Millisecond, cancel)
	if _, err := run.Prune(cancelled, nil); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestClosedClientSaysSo(t *testing.T) {
	client := connect(t, address)
	client.Close()
	if _, err := client.ListModels(t.Context(), callprep.Filter{}); err == nil || !strings.Contains(err.Error(), "closed") {
		t.Errorf("got %v", err)
	}
}

func TestEveryReasonOfTheContractHasAConstant(t *testing.T) {
	source := string(must(os.ReadFile("errors.go")))
	for name, number := range pb.ErrorReason_value {
		if number != 0 && !strings.Contains(source, `Reason = "`+strings.TrimPrefix(name, "ERROR_REASON_")+`"`) {
			t.Errorf("no constant for %s", name)
		}
	}
}
