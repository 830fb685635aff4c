defaults: {server: scripted}

samples:
  - &hi {role: user, content: Où}
  - &kind {role: system, content: Be kind.}
  - &old {role: assistant, content: !repeat ["old ", 2000]}
  - &config
    harness: reload
    config:
      providers: &providers
        away: {api: openai-chat, baseUrl: $AWAY/v1, apiKeyEnv: AWAY_KEY}
        spare: {api: openai-responses, baseUrl: $AWAY/v1}
        far: {api: gemini, baseUrl: $AWAY/v1beta}
        vertex: {baseUrl: $AWAY/v1/projects/p/locations/global/publishers/anthropic/models}
        team:
          languageModels:
            gpt:
              model: openai:gpt-4o
              failover: ["away:big", "openai:gpt-4o-mini"]
              settings: {temperature: 0.5, topP: 0.25}
              instructions: Be kind.
            plain: {model: "openai:gpt-4o", failover: ["away:big"]}
            stateful: {model: "openai:gpt-4o", failover: ["spare:big"]}
            claude: {model: "anthropic:claude-sonnet-4-5", failover: ["anthropic:claude-haiku-4-5"]}
            clouded: {model: "anthropic:claude-sonnet-4-5", failover: ["vertex:claude-sonnet-4-5"]}
            cold: {model: "anthropic:claude-haiku-4-5", settings: {temperature: 0, headers: {anthropic-beta: one}}}
            thinker:
              model: anthropic:claude-sonnet-4-5
              settings: {providerOptions: {anthropic: {thinking: {type: enabled, budgetTokens: 20000}}}}
            canary: {split: [{model: "openai:gpt-4o-mini", weight: 40}, {model: "openai:gpt-4o", weight: 60}]}
            mixed: {split: [{model: "openai:gpt-4o", weight: 1}, {model: "anthropic:claude-haiku-4-5", weight: 1}]}
            gemini: google:gemini-2.5-flash
            far: far:gemini-2.5-pro
            private: away:big
          embeddingModels:
            search:
              model: openai:text-embedding-3-large
              failover: ["openai:text-embedding-3-small", "away:text-embedding-3-large"]
              settings: {providerOptions: {openai: {dimensions: 256}}}
          imageModels: {draw: "openai:gpt-image-1"}
          speechModels: {say: "openai:tts-1"}
  - &adapter {op: adapter}
  - &allowed {op: adapter, providers: {away: away-key, spare: spare-key, far: far-key, vertex: vertex-token}}
  - &chat {op: post, path: /v1/chat/completions, expect: {status: 200}}
  - &call
    <<: *chat
    body: {model: "team:gpt", messages: [*hi], top_p: 1, seed: 9007199254740993}
    sent:
      - &prepared
        key: own-key
        body: {model: gpt-4o, messages: [*kind, *hi], top_p: 1, temperature: 0.5, seed: 9007199254740993}
  - &plain {<<: *chat, body: {model: "team:plain", messages: [*hi]}, sent: [&main {model: gpt-4o, key: own-key}]}
  - &spared {<<: *plain, away: [&big {model: big, key: away-key}]}
  - &long {<<: *chat, body: {model: "team:plain", messages: [*hi, *old, *hi]}}
  - &claude
    op: post
    path: /v1/messages
    headers: &claude-headers {x-api-key: own-key, content-type: application/json, anthropic-version: "2023-06-01"}
    expect: {status: 200}
  - &responses {op: post, path: /v1/responses, expect: {status: 200}}
  - &run {<<: *chat, body: {model: "team:plain", messages: !join [[*hi], !steps [0, 30]]}}
  - &kill {harness: kill}
  - &revive {harness: revive}
  - &start "event: message_start\ndata: {\"type\":\"message_start\",\"message\":{\"content\":[]}}"
  - &overloaded "event: error\ndata: {\"type\":\"error\",\"error\":{\"type\":\"overloaded_error\"}}"
  - &stop "event: message_stop\ndata: {\"type\":\"message_stop\"}"
  - &thought {type: reasoning, id: rs_1, summary: [], encrypted_content: gAAAA1}
  - &said {role: assistant, content: Hello}
  - &contents {contents: [{role: user, parts: [{text: Hi}]}]}

cases:
  - name: alias
    why: A call is prepared on its way out. The next sends callprep only what is new, and never a key.
    steps:
      - *config
      - *adapter
      - {<<: *call, path: "/v1/chat/completions?key=own-key", expect: {status: 200, outage: false, reports: [{model: "openai:gpt-4o"}]}}
      - {<<: *chat, body: {model: "team:gpt", messages: [*hi, *old, *hi]}, sent: [*main]}
      - {<<: *chat, body: {model: "team:gpt", messages: [*hi, *old, *hi, *hi]}, sent: [*main]}
      - {harness: requests, count: 3, lastBytesUnder: 300, without: own-key}

  - name: restart
    why: A server that has lost a conversation is sent its whole body, unseen by the application.
    steps:
      - *config
      - *adapter
      - {<<: *long, sent: [*main]}
      - *kill
      - *revive
      - {<<: *long, expect: {status: 200, outage: false}, sent: [{history: [*hi, *old, *hi]}]}

  - name: model-in-the-url
    why: The model's id takes the alias's place in the URL, and only a portable query goes elsewhere.
    steps:
      - *config
      - *allowed
      - op: post
        path: /v1beta/models/team:gemini:streamGenerateContent?alt=sse
        body: *contents
        sent: [{target: "/v1beta/models/gemini-2.5-flash:streamGenerateContent?alt=sse", body: *contents}]
      - op: post
        path: /v1beta/models/team:far:streamGenerateContent?alt=sse&key=own-key
        body: *contents
        away: [{target: "/v1beta/models/gemini-2.5-pro:streamGenerateContent?alt=sse", headers: {x-goog-api-key: far-key, authorization: (absent)}}]

  - name: model-option
    why: The option takes the place of the call's own model, also where the URL names that.
    steps:
      - *config
      - {op: adapter, options: {model: "team:gemini"}}
      - &overridden {op: post, path: "/v1beta/models/other:generateContent", body: *contents, sent: [{model: gemini-2.5-flash}]}
      - *kill
      - *overridden
      - {op: post, path: /v1/embeddings, body: &unchosen {model: nomic, input: Hi}, sent: [{body: *unchosen}]}

  - name: other-requests
    why: What names no model is left alone.
    steps:
      - *adapter
      - {op: post, path: /v1/files, body: {model: "team:gpt"}, sent: [{body: {model: "team:gpt"}}]}
      - {harness: requests, count: 0}

  - name: other-kinds
    why: An alias is resolved wherever it is named, and only model calls are pruned.
    steps:
      - *config
      - {op: adapter, options: {maxInputTokens: 100}}
      - {op: post, path: /v1/embeddings, body: {model: "team:search", input: Hi}, sent: [{body: {model: text-embedding-3-large, input: Hi, dimensions: 256}}]}
      - {op: post, path: /v1/embeddings, body: &nomic {model: "nomic:latest", input: Hi}, sent: [{body: *nomic}]}
      - {op: post, path: /v1/embeddings, body: {model: "team:serch", input: Hi}, expect: {status: 400}}
      - {op: post, path: /v1/images/generations, body: {model: "team:draw", prompt: Hi}, sent: [{body: {model: gpt-image-1, prompt: Hi}}]}
      - {op: post, path: /v1/completions, body: {model: "team:private", prompt: Hi}, expect: {status: 400}}
      - {op: post, path: /v1/audio/speech, body: {model: "team:say", input: Hi}, sent: [{body: {model: tts-1, input: Hi}}]}
      - &counted {op: post, path: /v1/responses/compact, body: {model: "team:gpt", input: [*hi, *old, *hi]}, sent: [{body: {model: gpt-4o, input: [*hi, *old, *hi]}}]}
      - {<<: *counted, path: /v1/responses/input_tokens}
      - {<<: *claude, path: /v1/messages/count_tokens, body: {model: "team:claude", messages: [*hi, *old]}, sent: [{body: {model: claude-sonnet-4-5, messages: [*hi, *old]}}]}
      - {op: post, path: "/v1beta/models/team:gemini:countTokens", body: *contents, sent: [{target: "/v1beta/models/gemini-2.5-flash:countTokens", body: *contents}]}
      - <<: *claude
        path: /v1/messages/batches
        body: {requests: [{custom_id: a, params: {model: "team:claude"}}, &own {custom_id: b, params: {model: claude-opus-4-5}}]}
        sent: [{body: {requests: [{custom_id: a, params: {model: claude-sonnet-4-5}}, *own]}}]

  - name: embeddings
    why: Another model's vectors mean something else, so embeddings fail over only to the same model.
    steps:
      - *config
      - *allowed
      - &embed
        op: post
        path: /v1/embeddings
        body: {model: "team:search", input: Hi}
        cues: [503]
        sent: [&large {fields: {model: text-embedding-3-large, dimensions: 256}}]
        away: [*large]
      - *kill
      - *embed

  - name: api-version
    why: The alias's settings suit the API's version, and its beta features join the call's own.
    steps:
      - *config
      - *adapter
      - &recent
        <<: *claude
        headers: {<<: *claude-headers, anthropic-version: "2026-10-21", anthropic-beta: "two, one"}
        body: &cold {model: "team:cold", max_tokens: 9, messages: [*hi]}
        sent: [{fields: {temperature: (absent)}, headers: {anthropic-beta: "two,one"}}]
      - {<<: *claude, body: *cold, sent: [{fields: {temperature: 0}}]}
      - *kill
      - *recent

  - name: refusal
    why: A call that callprep refuses, such as one for a mistyped alias, gets a 400 and is not sent.
    steps:
      - *config
      - {op: adapter, options: {maxInputTokens: 1}}
      - {<<: *chat, body: {model: gpt-4o, messages: [*hi]}, expect: {status: 400}, says: BUDGET_TOO_SMALL}
      - {<<: *chat, body: {model: "team:gtp", messages: [*hi]}, expect: {status: 400}, says: NO_SUCH_MODEL}

  - name: reports
    why: A report says which conversation, alias and target it is for.
    steps:
      - *config
      - {<<: *allowed, options: {routingKey: ada}}
      - <<: *spared
        cues: [429]
        expect:
          reports:
            - {conversation: ada, alias: "team:plain", model: "openai:gpt-4o", target: (absent)}
            - {conversation: ada, alias: "team:plain", model: "away:big", target: 1}

  - name: split-between-apis
    why: A split that loses a target to another API says so.
    steps:
      - *config
      - *adapter
      - {<<: *plain, body: {model: "team:mixed", messages: [*hi]}, expect: {reports: [{problems: [{kind: PROBLEM_KIND_UNSUPPORTED_SETTING}]}]}}

  - name: shadow
    why: The cuts are reported, and the history is sent whole, whatever the budget or the provider says.
    steps:
      - *config
      - {op: adapter, shadow: true, options: {maxInputTokens: 2000}}
      - &whole {<<: *run, expect: {status: 200, reports: [{budget: 2000}]}, sent: [{model: gpt-4o, historyLength: 61}]}
      - {<<: *whole, cues: [too long], expect: {status: 400}}
      - {op: adapter, shadow: true, options: {maxInputTokens: 1}}
      - *call

  - name: cookies
    why: One caller's cookie never goes out with another's key.
    steps:
      - *config
      - *adapter
      - {<<: *plain, answerHeaders: {set-cookie: "who=first; Path=/"}}
      - {<<: *plain, sent: [{headers: {cookie: (absent)}}]}

  - name: clouds/failover-to-vertex
    why: Claude on Vertex has its model in the URL, its version in the body, and a bearer token.
    steps:
      - *config
      - *allowed
      - &vertex
        <<: *claude
        body: {model: "team:clouded", max_tokens: 9, messages: [*hi], stream: true}
        cues: [529]
        sent: [{model: claude-sonnet-4-5}]
        away:
          - target: /v1/projects/p/locations/global/publishers/anthropic/models/claude-sonnet-4-5:streamRawPredict
            headers: {authorization: Bearer vertex-token, x-api-key: (absent)}
            body: {anthropic_version: vertex-2023-10-16, max_tokens: 9, messages: [*hi], stream: true}
      - *kill
      - *vertex

  - name: clouds/sdks
    why: The calls of Anthropic's SDKs for Vertex and Bedrock are prepared, unless they are signed.
    steps:
      - {harness: reload, config: {providers: {team: {languageModels: {v: "vertex:claude-sonnet-4-5", b: "bedrock:anthropic.claude-sonnet-4-5"}}}}}
      - *adapter
      - op: post
        path: /v1/projects/p/locations/us/publishers/anthropic/models/team:v:rawPredict
        body: &doubled {anthropic_version: "2026-10-21", max_tokens: 9, messages: [*hi, {role: assistant, content: ""}, *hi]}
        sent: [{target: "/v1/projects/p/locations/us/publishers/anthropic/models/claude-sonnet-4-5:rawPredict", historyLength: 2}]
      - {op: post, path: "/model/team:b/invoke", body: *doubled, sent: [{target: /model/anthropic.claude-sonnet-4-5/invoke, historyLength: 2}]}
      - &signed
        op: post
        path: /model/anthropic.claude-sonnet-4-5/invoke
        headers: {authorization: AWS4-HMAC-SHA256 Credential=a/b, content-type: application/json}
        body: *doubled
        sent: [{body: *doubled}]
      - {<<: *signed, path: "/model/team:b/invoke", expect: {status: 400}, says: signed, sent: []}

  - name: keys/not-allowed
    why: A provider that the application has not allowed is passed over, or fails the call if it is the chosen one.
    steps:
      - *config
      - *adapter
      - {<<: *call, cues: [529], sent: [*prepared, {model: gpt-4o-mini, key: own-key}]}
      - &private {<<: *chat, body: {model: "team:private", messages: [*hi]}, expect: {status: 400}, says: AWAY_KEY}
      - *kill
      - {<<: *call, cues: [529], sent: [*prepared, {model: gpt-4o-mini, key: own-key}]}
      - *private
      - {<<: *responses, body: {model: "team:private", input: Hi}, expect: {status: 503}}

  - name: keys/another-host
    why: Another provider gets its own key and none of the application's headers, and its redirect is not followed.
    steps:
      - *config
      - *allowed
      - <<: *plain
        headers: {authorization: Bearer own-key, content-type: application/json, cookie: a=b, x-tenant: a}
        cues: [429]
        away: [{key: away-key, headers: {cookie: (absent), x-tenant: (absent)}}]
      - {<<: *chat, body: {model: "team:private", messages: [*hi]}, awayCues: [307], answerHeaders: {location: $HOME/v1/files}, expect: {status: 307}, away: [*big]}

  - name: keys/shared-host
    why: Two providers behind one gateway each get their own key.
    steps:
      - harness: reload
        config:
          providers:
            openai: {baseUrl: $HOME/a/v1}
            groq: {baseUrl: $HOME/b/v1}
            team: {languageModels: {plain: {model: "openai:gpt-4o", failover: ["groq:qwen3"]}}}
      - {op: adapter, providers: {groq: groq-key}}
      - &gateway
        <<: *plain
        path: /a/v1/chat/completions
        cues: [503]
        sent: [*main, {target: /b/v1/chat/completions, key: groq-key}]
      - *adapter
      - {<<: *gateway, expect: {status: 503}, sent: [*main]}

  - name: too-long/once
    why: A request that the provider calls too long goes once more, shorter, and its conversation stays so.
    steps:
      - *config
      - *adapter
      - {<<: *run, cues: [too long], sent: [{historyLength: 61}, {status: 200}]}
      - {<<: *run, body: {model: "team:plain", messages: !join [[*hi], !steps [0, 31]]}, sent: [{shorterThan: 30000}]}
      - *adapter
      - {<<: *run, cues: [too long, too long], expect: {status: 400}, sent: [{status: 400}, {status: 400}]}

  - name: too-long/did-not-help
    why: A budget is learnt only from a retry that worked.
    steps:
      - *config
      - *adapter
      - {<<: *run, cues: [too long, too long], expect: {status: 400}, sent: [{}, {}]}
      - {<<: *run, sent: [{history: !join [[*hi], !steps [0, 30]]}]}

  - name: too-long/reload
    why: A learnt budget outlasts a change to another alias.
    steps:
      - *config
      - *adapter
      - {<<: *run, cues: [too long], sent: [{}, {}]}
      - {harness: reload, config: {providers: {<<: *providers, other: {languageModels: {new: "openai:gpt-5"}}}}}
      - {<<: *run, body: {model: "team:plain", messages: !join [[*hi], !steps [0, 31]]}, sent: [{shorterThan: 30000}]}

  - name: too-long/may-pass
    why: A server whose cache others have filled gets a shorter request once, and no budget is learnt.
    steps:
      - *config
      - *adapter
      - {<<: *run, cues: [{status: 500, body: {error: {message: Context size has been exceeded.}}}], sent: [{}, {shorterThan: 30000}]}
      - {<<: *run, sent: [{history: !join [[*hi], !steps [0, 30]]}]}

  - name: too-long/one-conversation
    why: What one conversation has learnt does not cut another that starts alike.
    steps:
      - *config
      - *adapter
      - {<<: *run, body: {model: "team:plain", messages: !join [[*hi], !steps [0, 30], [{role: user, content: I am A}]]}, cues: [too long], sent: [{}, {}]}
      - {<<: *run, body: {model: "team:plain", messages: &b !join [[*hi], !steps [0, 30], [{role: user, content: I am B}]]}, sent: [{history: *b}]}

  - name: too-long/other-statuses
    why: A 422, and a stream that opens with that error, are read as a 400 is.
    steps:
      - *config
      - *adapter
      - {<<: *long, cues: [{status: 422, body: {error: The prompt is too long}}], sent: [{status: 422}, {shorterThan: 7000}]}
      - *adapter
      - <<: *responses
        body: {model: "team:plain", input: [*hi, *old, *hi], stream: true}
        cues:
          - events:
              - 'data: {"type":"response.created","response":{"error":null}}'
              - 'data: {"type":"error","error":{"type":"invalid_request_error","code":"context_length_exceeded"}}'
        says: response.completed
        sent: [{}, {shorterThan: 7000}]

  - name: too-long/after-an-outage
    why: A call that went whole and was rejected goes again if callprep is back, and may still be tightened.
    steps:
      - {op: adapter, options: {maxInputTokens: 4000}}
      - {harness: fail, with: [INTERNAL]}
      - <<: *run
        body: {model: gpt-4o, messages: !join [[*hi], !steps [0, 30]]}
        cues: [too long, too long]
        sent: [{historyLength: 61}, {status: 400, shorterThan: 25000}, {status: 200}]

  - name: failover/statuses
    why: A model that is busy or out of reach is followed by the next. The application's own faults are not.
    steps:
      - *config
      - *allowed
      - {<<: *spared, cues: [408]}
      - {<<: *spared, cues: [424]}
      - *plain
      - {<<: *spared, cues: [{status: 413, body: {error: {message: "Request too large on tokens per minute (TPM): Limit 6000", code: rate_limit_exceeded}}}]}
      - {<<: *spared, cues: [drop]}
      - {<<: *plain, cues: [401], expect: {status: 401}, says: On cue}
      - {<<: *plain, cues: [400], expect: {status: 400}, says: On cue}
      - {<<: *spared, cues: [500], awayCues: [503], expect: {status: 503}, says: On cue}
      - {<<: *spared, cues: [500], awayCues: [drop], expect: {status: 0}}

  - name: failover/hang
    why: A provider that does not answer in time is failed over.
    steps:
      - *config
      - {<<: *allowed, answerTimeoutMs: 1000}
      - {<<: *spared, cues: [hang]}

  - name: failover/keeps-failing
    why: After three failures in a row a model is tried last, also in an outage.
    steps:
      - *config
      - *allowed
      - &failing {<<: *spared, cues: [503]}
      - *failing
      - *failing
      - {<<: *spared, sent: []}
      - *kill
      - {<<: *spared, sent: []}
      - {<<: *spared, awayCues: [503]}
      - *plain

  - name: failover/one-key
    why: A quota is of one key, so its failures do not move the calls of another.
    steps:
      - *config
      - *allowed
      - &limited {<<: *spared, cues: [429]}
      - *limited
      - *limited
      - {<<: *plain, headers: {authorization: Bearer other-key, content-type: application/json}, sent: [{key: other-key}]}
      - {<<: *spared, sent: []}

  - name: failover/stream
    why: An error among a stream's opening events is failed over. One after content is the application's to see.
    steps:
      - *config
      - *adapter
      - &opened
        <<: *claude
        body: {model: "team:claude", max_tokens: 9, messages: [*hi], stream: true}
        cues: [{events: [*start, ": wait", *overloaded]}, {events: [*start, *stop]}]
        expect: {status: 200, text: "event: message_start\ndata: {\"type\":\"message_start\",\"message\":{\"content\":[]}}\n\nevent: message_stop\ndata: {\"type\":\"message_stop\"}\n\n"}
        sent: [{model: claude-sonnet-4-5}, {model: claude-haiku-4-5}]
      - <<: *opened
        cues: [{events: [*start, "event: content_block_start\ndata: {\"type\":\"content_block_start\"}", *overloaded]}]
        expect: {status: 200}
        says: overloaded_error
        sent: [{model: claude-sonnet-4-5}]
      - {<<: *opened, cues: [{events: [*overloaded]}, {events: [*start, *overloaded]}], expect: {status: 200}, says: overloaded_error}
      - *kill
      - *opened

  - name: failover/stored-state
    why: What only one provider holds is not sent to another.
    steps:
      - *config
      - *allowed
      - &stored {<<: *responses, body: {model: "team:stateful", input: Hi, previous_response_id: resp_1}, cues: [429], expect: {status: 429}, sent: [*main]}
      - {<<: *stored, body: {model: "team:stateful", input: [*hi], conversation: conv_1}}
      - *kill
      - *stored
      - {<<: *stored, body: {model: "team:stateful", input: Hi, tools: [{type: file_search, vector_store_ids: [vs_1]}]}}

  - name: failover/encrypted-reasoning
    why: Each provider gets only the reasoning that it has made itself.
    steps:
      - *config
      - *allowed
      - <<: *responses
        body: {model: "team:stateful", input: [*hi, *thought, *said, *hi]}
        cues: [429]
        sent: [{history: [*hi, *thought, *said, *hi]}]
        away: [{history: [*hi, *said, *hi]}]
      - &theirs
        <<: *responses
        body: {model: "team:stateful", input: [*hi, *thought, *said, *hi, {<<: *thought, id: rs_2, encrypted_content: gAAAA2}, *said, *hi]}
        sent: [{history: [*hi, *thought, *said, *hi, *said, *hi]}]
      - *kill
      - {<<: *theirs, cues: [429], expect: {status: 429}}

  - name: outage/alias
    why: An alias goes on with its model, settings and failover.
    steps:
      - *config
      - *adapter
      - *call
      - *kill
      - {<<: *call, expect: {status: 200, outage: true, reports: []}}
      - {<<: *call, cues: [529], sent: [*prepared, {model: gpt-4o-mini}]}
      - {<<: *chat, body: {model: "team:gpt", messages: [&mine {role: system, content: Mine}, &new {role: user, content: New}], temperature: null}, sent: [{body: {model: gpt-4o, messages: [*mine, *new], temperature: null, top_p: 0.25}}]}

  - name: outage/keeps-its-cut
    why: A conversation repeats its last changes and appends what is new. A new one is sent whole.
    steps:
      - *config
      - {op: adapter, options: {maxInputTokens: 2000}}
      - {<<: *run, sent: [{shorterThan: 12000}]}
      - *kill
      - {<<: *run, body: {model: "team:plain", messages: !join [[*hi], !steps [0, 31]]}, appends: !steps [30, 31], sent: [*main]}
      - {<<: *run, body: {max_tokens: 7, model: "team:plain", messages: !join [[*hi], !steps [0, 32]]}, appends: !steps [31, 32], sent: [*main]}
      - {<<: *run, body: {model: "team:plain", messages: &other !join [[*hi], !steps [0, 20], !steps [50, 60]]}, sent: [{history: *other}]}

  - name: outage/cache-markers
    why: A cut is repeated although the application has moved its cache marker.
    steps:
      - *config
      - {op: adapter, options: {maxInputTokens: 1000}}
      - <<: *claude
        body: {model: "team:claude", max_tokens: 9, messages: [*hi, *old, *hi, *said, &marked {role: user, content: [{type: text, text: Où, cache_control: {type: ephemeral}}]}]}
        sent: [&cut {shorterThan: 5000}]
      - *kill
      - {<<: *claude, body: {model: "team:claude", max_tokens: 9, messages: [*hi, *old, *hi, *said, *hi, *said, *marked]}, sent: [*cut]}

  - name: outage/too-many-cache-markers
    why: A repeated change loses its cache marker when the application's own reach the provider's limit.
    steps:
      - *config
      - *adapter
      - <<: *claude
        body: {model: "team:claude", max_tokens: 9, messages: !join [&opening !repeat [[*hi, *said], 4], [*marked, &empty {role: assistant, content: ""}, *hi]]}
        sent: [{history: !join [*opening, [*marked, *hi]]}]
      - *kill
      - <<: *claude
        body: {model: "team:claude", max_tokens: 9, messages: !join [*opening, [*hi, *empty, *hi], &four !repeat [[*said, *marked], 4]]}
        sent: [{history: !join [*opening, [{role: user, content: [{type: text, text: Où}]}, *hi], *four]}]

  - name: outage/encrypted-reasoning
    why: A conversation that has failed over stays with the provider that can read its reasoning.
    steps:
      - *config
      - *allowed
      - {<<: *responses, body: {model: "team:stateful", input: [*hi]}, cues: [429], sent: [*main], away: [{model: big}]}
      - *kill
      - {<<: *responses, body: {model: "team:stateful", input: [*hi, *thought, *said, *hi]}, away: [{model: big}]}

  - name: outage/frozen
    why: A server that does not answer costs one wait.
    steps:
      - *config
      - {op: adapter, patienceMs: 1500}
      - *call
      - {harness: freeze}
      - {<<: *call, expect: {status: 200, outage: true}}
      - *call
      - {harness: requests, count: 2}

  - name: outage/slow
    why: A slow answer is no outage. The call goes on whole, to where its alias leads, and the next asks again.
    steps:
      - *config
      - {<<: *allowed, options: {maxInputTokens: 2000}}
      - {harness: slow}
      - {<<: *run, cues: [429], expect: {status: 200, outage: true}, sent: [{historyLength: 61}], away: [*big]}
      - *revive
      - {<<: *run, sent: [{shorterThan: 12000}]}

  - name: outage/canary
    why: A conversation stays on its side of a split, and a new one takes the main model.
    steps:
      - *config
      - *adapter
      - &canary {<<: *chat, body: {model: "team:canary", messages: [{role: user, content: Hi 1}]}, sent: [{model: gpt-4o-mini}]}
      - *kill
      - *canary
      - {<<: *chat, body: {model: "team:canary", messages: [{role: user, content: New}]}, sent: [*main]}

  - name: outage/reload
    why: A conversation follows its alias to where the adapter last knew it to lead.
    steps:
      - *config
      - *allowed
      - *plain
      - {harness: reload, config: {providers: {<<: *providers, team: {languageModels: {plain: "away:big"}}}}}
      - {<<: *chat, body: {model: "team:plain", messages: [{role: user, content: New}]}, away: [*big]}
      - *kill
      - {<<: *spared, sent: []}

  - name: outage/own-defaults
    why: A new call gets the alias's own defaults, as they suit its body, and not the last caller's.
    steps:
      - *config
      - *adapter
      - {<<: *claude, body: {model: "team:thinker", max_tokens: 16000, messages: [*hi]}, sent: [{fields: {thinking: {budget_tokens: 8000}}}]}
      - *kill
      - {<<: *claude, body: {model: "team:thinker", max_tokens: 2000, messages: [*hi]}, sent: [{fields: {thinking: {budget_tokens: 1024}}}]}
      - {<<: *claude, body: {model: "team:thinker", max_tokens: 30000, messages: [*new]}, sent: [{fields: {thinking: {budget_tokens: 20000}}}]}
      - {<<: *claude, body: {model: "team:thinker", max_tokens: 1000, messages: [*new]}, sent: [{fields: {thinking: (absent)}}]}
      - {<<: *claude, body: {model: "team:thinker", max_tokens: 30000, temperature: 0, messages: [*new]}, sent: [{fields: {thinking: (absent)}}]}

  - name: outage/recall
    why: The recall tool says that it is unavailable, and does not return nothing.
    steps:
      - {op: adapter, options: {recallTool: recall}}
      - *kill
      - <<: *chat
        body:
          model: gpt-4o
          messages:
            - *hi
            - &recall {role: assistant, tool_calls: [{id: r, type: function, function: {name: recall, arguments: '{"id":"c1"}'}}]}
            - {role: tool, tool_call_id: r, content: ""}
        sent: [{history: [*hi, *recall, {role: tool, tool_call_id: r, content: "Recall is unavailable for now. Go on without it, or call the original tool again."}]}]

  - name: outage/cold-start
    why: With no providers a name goes as it is, whatever its spelling, and a fallback takes its place.
    steps:
      - *kill
      - {op: adapter, fallback: {"team:gpt": gpt-4.1, "team:gemini": gemini-2.5-pro}}
      - {<<: *chat, body: &llama {model: "llama3.1:8b", messages: [*hi]}, sent: [{body: *llama}]}
      - {<<: *chat, body: {model: "team:gpt", messages: [*hi]}, sent: [{key: own-key, body: {model: gpt-4.1, messages: [*hi]}}]}
      - {op: post, path: "/v1beta/models/team:gemini:streamGenerateContent?alt=sse", body: *contents, sent: [{target: "/v1beta/models/gemini-2.5-pro:streamGenerateContent?alt=sse"}]}

  - name: outage/private-host
    why: With providers, a name may be meant for another host. It goes only if it is known to be no alias.
    steps:
      - {op: adapter, providers: {away: away-key}, fallback: {fast: gpt-4.1}}
      - &known {<<: *chat, body: *llama, sent: [{body: *llama}]}
      - *kill
      - *known
      - {<<: *responses, body: {model: "llama3.1:8b", input: Hi}, sent: [{model: "llama3.1:8b"}]}
      - {<<: *chat, body: {model: fast, messages: [*hi]}, sent: [{model: gpt-4.1}]}
      - {<<: *chat, body: {model: private, messages: [*hi]}, expect: {status: 503}, says: fallback}
      - {<<: *chat, body: {model: team/private, messages: [*hi]}, expect: {status: 503}}
      - {<<: *chat, body: {model: "acme.eu:private", messages: [*hi]}, expect: {status: 503}}
