samples:
  - &ask {role: user, content: Go}
  - &next {role: user, content: Next}
  - &words {type: text, text: Reading}
  - &read {type: tool-call, toolCallId: c1, toolName: read, input: {}}
  - &call {role: assistant, content: [{type: reasoning, text: hm}, *words, *read]}
  - &said {role: assistant, content: [*words]}
  - &result
    role: tool
    content: [{type: tool-result, toolCallId: c1, toolName: read, output: {type: text, value: ok}}]
  - &done {role: assistant, content: Done}

cases:
  - name: report
    why: The report names each edit and its cause.
    steps:
      - op: pruneMessages
        messages: [*ask, *call, *result, *next]
        options: {reasoning: all, toolCalls: all}
        expect:
          messages: [*ask, *said, *next]
          report:
            messagesBefore: 4
            messagesAfter: 3
            firstChangedMessage: 1
            edits:
              - {messageIndex: 1, partIndex: 0, cause: CAUSE_REASONING_RULE}
              - {messageIndex: 1, partIndex: 2, cause: CAUSE_TOOL_CALLS_RULE, toolName: read}
              - {messageIndex: 2, action: ACTION_REMOVE_MESSAGE}

  - name: empty-history
    why: No messages are no error.
    steps:
      - {op: pruneMessages, messages: [], expect: {messages: []}}

  - name: rules/by-tool
    why: A rule's tools and exceptions reach the server.
    steps:
      - op: pruneMessages
        messages: &run [*ask, *call, *result, *next]
        options: {toolCalls: [{type: all, exceptTools: [read]}, {type: all, tools: [write]}]}
        expect: {messages: *run}
      - op: pruneMessages
        messages: *run
        options: {reasoning: all, toolCalls: [{type: before-last-message, tools: [read]}]}
        expect: {messages: [*ask, *said, *next]}

  - name: rules/none-overrides-the-alias
    why: An unset option takes the alias's value, and `none` is not unset.
    steps:
      - op: pruneMessages
        messages: &thought [*ask, {role: assistant, content: [{type: reasoning, text: hm}, *words]}, *next]
        options: {model: "my-openai:agent"}
        expect: {messages: [*ask, *said, *next], report: {budget: 100000}}
      - op: pruneMessages
        messages: *thought
        options: {model: "my-openai:agent", reasoning: none, toolCalls: none}
        expect: {messages: *thought}

  - name: options/budget
    why: Every budget option reaches the server.
    steps:
      - op: pruneMessages
        messages:
          - *ask
          - &pinned {role: assistant, content: !repeat ["pinned ", 100]}
          - *next
          - {role: assistant, content: !repeat ["old ", 2000]}
          - *ask
          - *call
          - *result
          - *done
          - *next
        options:
          model: "openai:gpt-4o"
          maxInputTokens: 1000
          fitWindow: true
          lowWaterPercent: 90
          reserveToolTokens: 50
          reserveOutputTokens: 1000
          pinnedMessages: [1]
          pinnedTools: [read]
          pinnedLatest: [board]
          explain: true
        expect: {report: {budget: 1000, model: "openai:gpt-4o", messagesBefore: 9}}

  - name: options/switches
    why: Every switch reaches the server.
    steps:
      - op: pruneMessages
        messages: [*result, *next]
        options: {model: "openai:gpt-4o", callsOnServer: true, skipTokenCounts: true}
        expect: {messages: [*result, *next], report: {tokensBefore: (absent)}}
      - op: pruneMessages
        messages:
          - *ask
          - {role: assistant, content: [*words, *read]}
          - *result
          - &signed
            role: assistant
            content: [{type: reasoning, text: hm, providerOptions: {anthropic: {signature: s}}}, *words]
          - *next
        options: {model: "team:coder", toolCalls: all, providerDropsStaleThinking: true}
        expect: {messages: [*ask, *said, *signed, *next]}

  - name: repair/adds-a-result
    why: A patch may add a message.
    steps:
      - op: pruneMessages
        messages: [*ask, {role: assistant, content: [*read]}, *next]
        options: {model: "openai:gpt-4o"}
        expect: {report: {messagesAfter: 4, edits: [{action: ACTION_ADD_RESULT}]}}

  - name: values/non-ascii
    why: Text in any script survives, in an edited message too, and names a tool.
    steps:
      - op: pruneMessages
        messages:
          - &hello {role: user, content: "Grüße, 世界, مرحبا, 👩‍👩‍👧 \0 \u2028 <&> \\ \""}
          - role: assistant
            content:
              - &emoji {type: text, text: "né 🙂"}
              - {type: tool-call, toolCallId: é1, toolName: 検索, input: {ключ: 値}}
          - *next
        options: {toolCalls: [{type: all, tools: [検索]}]}
        expect:
          messages: [*hello, {role: assistant, content: [*emoji]}, *next]
          report: {edits: [{toolName: 検索}]}

  - name: values/lone-surrogate
    why: A string that was cut inside an emoji still prunes, and stays as it was.
    steps:
      - op: pruneMessages
        messages:
          - &cut {role: user, content: "cut \ud83d"}
          - {role: assistant, content: [{type: reasoning, text: hm}, &half {type: text, text: "\ude42"}]}
        options: {reasoning: all, model: "openai:gpt-4o"}
        expect: {messages: [*cut, {role: assistant, content: [*half]}]}

  - name: values/big-integers
    why: Numbers that no double holds survive in an edited message.
    steps:
      - op: pruneMessages
        messages:
          - role: assistant
            content:
              - {type: reasoning, text: hm}
              - &big
                <<: *read
                input: {id: 9007199254740993, huge: -123456789012345678901234567890, ratio: 0.1}
        options: {reasoning: all}
        expect: {messages: [{role: assistant, content: [*big]}]}

  - name: values/unknown-fields
    why: What pruning does not know passes through.
    steps:
      - op: pruneMessages
        messages:
          - role: assistant
            a/b~c: null
            __proto__: {x: 1}
            content: [{type: reasoning, text: hm}, &odd {type: hologram, depth: [1, {}]}]
        options: {reasoning: all}
        expect: {messages: [{role: assistant, a/b~c: null, __proto__: {x: 1}, content: [*odd]}]}

  - name: large/20-megabytes
    why: A history far past gRPC's default of 4 MiB goes out and comes back.
    steps:
      - op: pruneMessages
        messages: !join
          - [*ask]
          - !repeat
            - - *call
              - &long
                role: tool
                content:
                  - type: tool-result
                    toolCallId: c1
                    toolName: read
                    output: {type: text, value: !repeat ["0123456é ", 10000]}
            - 200
          - [*next]
        options: {reasoning: all, toolCalls: all}
        expect: {messages: !join [[*ask], !repeat [[*said], 200], [*next]]}
      - op: call
        rpc: PruneMessages
        request: {messages: &typed [{role: ROLE_USER, text: !repeat ["0123456é ", 2000000]}]}
        expect: {messages: *typed}
