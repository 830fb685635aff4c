package callprep_test

import (
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"callprep"
	pb "callprep/v1"
)

// A provider notes its requests, and answers with its statuses and then with 200.
type provider struct {
	*httptest.Server
	mu       sync.Mutex
	statuses []int
	seen     []string
}

func newProvider(t *testing.T, statuses ...int) *provider {
	p := &provider{statuses: statuses}
	p.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.seen = append(p.seen, fmt.Sprintf("%s %v %s", r.URL, r.Header, must(io.ReadAll(r.Body))))
		if len(p.statuses) > 0 {
			w.Header().Set("Location", "/again")
			w.Header().Set("Set-Cookie", "from=provider")
			w.WriteHeader(p.statuses[0])
			p.statuses = p.statuses[1:]
		}
		fmt.Fprint(w, "the answer")
	}))
	t.Cleanup(p.Close)
	return p
}

func (p *provider) want(t *testing.T, index int, texts map[string]bool) {
	t.Helper()
	if index >= len(p.seen) {
		t.Fatalf("there are only %d requests", len(p.seen))
	}
	for text, wanted := range texts {
		if strings.Contains(p.seen[index], text) != wanted {
			t.Errorf("%s: want %t in\n%s", text, wanted, p.seen[index])
		}
	}
}

func serveAliases(t *testing.T, elsewhere string) (address string, stop func()) {
	config := filepath.Join(t.TempDir(), "models.yaml")
	if err := os.WriteFile(config, fmt.Appendf(nil, `
providers:
  other: {api: openai-chat, baseUrl: "%s/v9", apiKeyEnv: OTHER_KEY}
  my:
    languageModels:
      away: other:big
      spare: {model: "openai:gpt-4o", failover: ["other:big", "openai:gpt-4o-mini"]}
      canary: {split: [{model: "openai:gpt-4o", weight: 1}, {model: "openai:gpt-4o-mini", weight: 1}]}
      gemini:
        model: google:gemini-2.5-flash
        instructions: Be brief.
        settings: {temperature: 0.5, topK: 3, toolChoice: required, headers: {x-team: a}}
`, elsewhere), 0o600); err != nil {
		t.Fatal(err)
	}
	address, stop = serve("127.0.0.1:0", "--config", config)
	stop = sync.OnceFunc(stop)
	t.Cleanup(stop)
	return address, stop
}

func post(adapter *http.Client, url, body string) (string, error) {
	return postIn(context.Background(), adapter, url, body)
}

func postIn(ctx context.Context, adapter *http.Client, url, body string) (string, error) {
	request := must(http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(body)))
	request.Header.Set("Accept-Encoding", "gzip")
	request.Header.Set("Authorization", "Bearer home-key")
	request.Header.Set("X-Gateway-Key", "home-key")
	response, err := adapter.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	return fmt.Sprintf("%d %s", response.StatusCode, must(io.ReadAll(response.Body))), nil
}

func wantAnswer(t *testing.T, answer string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(answer, text) {
			t.Errorf("want %s in\n%s", text, answer)
		}
	}
}

// serveModels gives the chat URL of a provider that handles each request by its body.
func serveModels(t *testing.T, handle func(w http.ResponseWriter, r *http.Request, body string)) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		handle(w, r, string(must(io.ReadAll(r.Body))))
	}))
	t.Cleanup(server.Close)
	return server.URL + "/v1/chat/completions"
}

func echo(w http.ResponseWriter, _ *http.Request, body string) { fmt.Fprint(w, body) }

func chat(model string) string {
	return `{"model":"` + model + `","messages":[{"role":"user","content":"Hi"}]}`
}

func TestAKeyGoesOnlyToItsOwnHost(t *testing.T) {
	home, other := newProvider(t, 529, 200, 429), newProvider(t, 307)
	address, _ := serveAliases(t, other.URL)
	client, url := connect(t, address), home.URL+"/v1/chat/completions?key=home-key"

	strict := client.HTTPClient(callprep.AdapterOptions{})
	wantAnswer(t, must(post(strict, url, chat("my:away"))), "400 ", `"code":"PROVIDER_NOT_ALLOWED"`, "OTHER_KEY")
	must(post(strict, url, chat("my:spare")))
	home.want(t, 1, map[string]bool{"gpt-4o-mini": true, "Bearer home-key": true})

	allowed := client.HTTPClient(callprep.AdapterOptions{Providers: map[string]string{"other": "other-key\n"}})
	if answer := must(post(allowed, url, chat("my:spare"))); answer != "307 the answer" || len(other.seen) != 1 {
		t.Errorf("got %s, after %v", answer, other.seen)
	}
	other.want(t, 0, map[string]bool{"/v9/chat/completions ": true, "Bearer other-key": true, `"big"`: true, "home-key": false})
}

func TestAnotherHostsCookieIsNotKeptForTheApplicationsOwn(t *testing.T) {
	home, other := newProvider(t), newProvider(t, 200)
	address, _ := serveAliases(t, other.URL)
	adapter := connect(t, address).HTTPClient(callprep.AdapterOptions{Providers: map[string]string{"other": ""}})
	adapter.Jar = must(cookiejar.New(nil))
	for _, model := range []string{"my:away", "gpt-4o"} {
		wantAnswer(t, must(post(adapter, home.URL+"/v1/chat/completions", chat(model))), "200 ")
	}
	home.want(t, 0, map[string]bool{"from=provider": false})
}

func TestOtherRequestsAndErrorsPassThrough(t *testing.T) {
	home := newProvider(t, 200, 400)
	adapter := connect(t, address).HTTPClient(callprep.AdapterOptions{})
	must(post(adapter, home.URL+"/v1/threads/1/messages", chat("team:chat")))
	home.want(t, 0, map[string]bool{chat("team:chat"): true})
	if answer := must(post(adapter, home.URL+"/v1/messages", chat("team:chat"))); answer != "400 the answer" || len(home.seen) != 2 {
		t.Errorf("got %s, after %v", answer, home.seen)
	}
	wantAnswer(t, must(post(adapter, home.URL+"/v1/messages", chat("team:caht"))), "400 ", `"code":"NO_SUCH_MODEL"`)
}

func TestAnOutageSendsWhatCallprepWould(t *testing.T) {
	home, outages := newProvider(t), 0
	address, stop := serveAliases(t, home.URL)
	adapter := connect(t, address).HTTPClient(callprep.AdapterOptions{OnOutage: func(error) { outages++ }})
	url := home.URL + "/v1beta/models/my:gemini:streamGenerateContent?alt=sse"
	body := `{"contents":[{"parts":[{"text":"Hi"}]}],"generation_config":{"top_k":9007199254740993}}`
	must(post(adapter, url, body))
	stop()
	must(post(adapter, url, body))
	home.want(t, 0, map[string]bool{"/models/gemini-2.5-flash:stream": true, "X-Team": true, "Be brief.": true, "0.5": true, "topK": false})
	if home.seen[1] != home.seen[0] || outages != 1 {
		t.Errorf("%d outages, and it sent\n%s\n%s", outages, home.seen[0], home.seen[1])
	}
}

func TestEachRoutingKeyKeepsItsSideOfASplitAlsoInAnOutage(t *testing.T) {
	url := serveModels(t, echo)
	address, stop := serveAliases(t, url)
	adapter := connect(t, address).HTTPClient(callprep.AdapterOptions{
		Options: callprep.Options{RoutingKey: "everyone"}, Patience: time.Minute,
	})
	round := func() (answers [16]string) {
		var users sync.WaitGroup
		for user := range answers {
			ctx := callprep.ContextWithRoutingKey(t.Context(), fmt.Sprint("user-", user))
			users.Go(func() { answers[user] = must(postIn(ctx, adapter, url, chat("my:canary"))) })
		}
		users.Wait()
		return answers
	}
	before := round()
	wantAnswer(t, fmt.Sprint(before), `"gpt-4o"`, `"gpt-4o-mini"`)
	stop()
	if after := round(); after != before {
		t.Errorf("got\n%s\nafter\n%s", after, before)
	}
}

func TestAHangTakesHalfOfTheDeadlineOnlyIfAModelIsLeft(t *testing.T) {
	url := serveModels(t, func(w http.ResponseWriter, r *http.Request, body string) {
		if strings.Contains(body, `"gpt-4o"`) {
			<-r.Context().Done()
		}
		echo(w, r, body)
	})
	address, _ := serveAliases(t, url)
	adapter := connect(t, address).HTTPClient(callprep.AdapterOptions{})
	adapter.Timeout = 2 * time.Second
	wantAnswer(t, must(post(adapter, url, chat("my:spare"))), "200 ", "gpt-4o-mini")

	started := time.Now()
	if _, err := post(adapter, url, chat("gpt-4o")); !errors.Is(err, context.DeadlineExceeded) || time.Since(started) < adapter.Timeout {
		t.Errorf("got %v after %v", err, time.Since(started))
	}
}

func TestACompressedStreamIsFailedOverAndOutlastsTheAnswerTimeout(t *testing.T) {
	const timeout = 500 * time.Millisecond
	url := serveModels(t, func(w http.ResponseWriter, _ *http.Request, body string) {
		w.Header().Set("Content-Type", "text/event-stream")
		w.Header().Set("Content-Encoding", "gzip")
		events := gzip.NewWriter(w)
		defer events.Close()
		if strings.Contains(body, `"gpt-4o"`) {
			fmt.Fprint(events, `data: {"error":{"code":503}}`+"\n\n")
			return
		}
		fmt.Fprint(events, "data: first\n\n")
		events.Flush()
		w.(http.Flusher).Flush()
		time.Sleep(2 * timeout)
		fmt.Fprint(events, "data: last\n\n")
	})
	address, _ := serveAliases(t, url)
	adapter := connect(t, address).HTTPClient(callprep.AdapterOptions{AnswerTimeout: timeout})
	wantAnswer(t, must(post(adapter, url, chat("my:spare"))), "200 data: first\n\ndata: last\n\n")
}

func TestACallbackThatPanicsDoesNotFailTheCall(t *testing.T) {
	var log strings.Builder
	adapter := connect(t, address).HTTPClient(callprep.AdapterOptions{
		OnReport: func(*pb.Report) { panic("broken") }, Logger: slog.New(slog.NewTextHandler(&log, nil)),
	})
	wantAnswer(t, must(post(adapter, serveModels(t, echo), chat("gpt-4o"))), "200 ")
	wantAnswer(t, log.String(), "panic=broken")
}

func TestAReplicaThatHangsLeavesTheRotation(t *testing.T) {
	silent := must(net.Listen("tcp", "127.0.0.1:0"))
	defer silent.Close()
	client, late := connect(t, address, callprep.WithReplicas(silent.Addr().String()), callprep.WithTimeout(time.Second)), 0
	for range 10 {
		if _, err := client.ResolveModel(t.Context(), "team:chat", callprep.ResolveOptions{}); err != nil {
			late++
		}
	}
	if late != 1 {
		t.Errorf("%d calls of 10 ran out of time", late)
	}
}
