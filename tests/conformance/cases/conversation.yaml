samples:
  - &ask {role: user, content: Go}
  - &next {role: user, content: Weiter 🙂}
  - &words {type: text, text: Reading}
  - &call
    role: assistant
    content:
      - {type: reasoning, text: hm}
      - *words
      - &read {type: tool-call, toolCallId: c1, toolName: read, input: {id: 9007199254740993}}
  - &thoughtless {role: assistant, content: [*words, *read]}
  - &said {role: assistant, content: [*words]}
  - &result
    role: tool
    content: [{type: tool-result, toolCallId: c1, toolName: read, output: {type: text, value: ok}}]
  - &done {role: assistant, content: Done}
  - &start {op: conversation, options: {reasoning: all, toolCalls: before-last-2-messages}}
  - &first
    op: step
    onto: full
    messages: [*ask, *call, *result]
    expect: {messages: [*ask, *thoughtless, *result]}
  - &second
    op: step
    onto: full
    messages: [*done, *next]
    expect: {messages: [*ask, *said, *done, *next], report: {messagesBefore: 5}}
  # The report holds the edits of earlier steps, though the stream does not send them again.
  - &third
    op: step
    onto: full
    messages: [*done]
    expect:
      messages: [*ask, *said, *done, *next, *done]
      report:
        messagesBefore: 6
        edits: [{messageIndex: 1}, {messageIndex: 1}, {messageIndex: 2}]

cases:
  - name: full-history
    why: Each answer is that of a unary call on the whole history.
    steps: [*start, *first, *second, *third]

  - name: pruned-history
    why: A caller who appends to the pruned list gets the answer for that list, on the same stream.
    server: scripted
    steps:
      - *start
      - *first
      - {<<: *second, onto: pruned}
      - &third-onto-pruned
        op: step
        onto: pruned
        messages: [*done]
        expect:
          messages: [*ask, *said, *done, *next, *done]
          report: {messagesBefore: 5, edits: (absent)}
      - {harness: streams, count: 1}

  - name: replaced-tail
    why: A message that was pruned away, and that the caller then replaced, does not come back.
    steps:
      - {op: conversation, options: {reasoning: all}}
      - op: step
        onto: nothing
        messages: [*ask, {role: assistant, content: [{type: reasoning, text: card 4111}]}]
        expect: {messages: [*ask]}
      - op: step
        onto: nothing
        messages: &masked [*ask, {role: assistant, content: card ****}, *next]
        expect: {messages: *masked, report: {messagesBefore: 3, edits: (absent)}}

  - name: deleted-call
    why: A call that was pruned, and that the caller left out, does not come back for its result.
    steps:
      - {op: conversation, options: {toolCalls: before-last-message}}
      - op: step
        onto: full
        messages: [*ask, *thoughtless, *done]
        expect: {messages: [*ask, *said, *done]}
      - op: step
        onto: pruned
        messages: [*result, *next]
        expect: {messages: [*ask, *said, *done, *next]}

  - name: going-back
    why: An edit, a deletion and a roll-back stay on one stream, and send only what follows them.
    server: scripted
    steps:
      - *start
      - op: step
        onto: nothing
        messages: [&long {role: user, content: !repeat [a, 5000]}, *call, *result, *done, *next]
        expect: {messages: [*long, *said, *done, *next]}
      - op: step
        onto: nothing
        messages: [*long, *call, *result, *done, *ask]
        expect:
          messages: [*long, *said, *done, *ask]
          report: {edits: [{messageIndex: 1}, {messageIndex: 1}, {messageIndex: 2}]}
      - {harness: requests, count: 2, lastBytesUnder: 100}
      - op: step
        onto: nothing
        messages: [*long, *call, *result]
        expect: {messages: [*long, *thoughtless, *result], report: {edits: [{messageIndex: 1}]}}
      - {harness: requests, count: 3, lastBytesUnder: 10}
      - op: step
        onto: nothing
        messages: [*long, *done, *next]
        expect: {messages: [*long, *done, *next], report: {edits: (absent)}}
      - {harness: requests, count: 4, lastBytesUnder: 100}
      - {op: step, onto: nothing, messages: [], expect: {messages: []}}
      - *first
      - {harness: streams, count: 1}

  - name: restored-message
    why: A later message may bring back one that was pruned.
    steps:
      - {op: conversation, options: {toolCalls: before-last-message}}
      - op: step
        onto: full
        messages: [*ask, *thoughtless, *done]
        expect: {messages: [*ask, *said, *done]}
      - op: step
        onto: full
        messages: [*result]
        expect: {messages: [*ask, *thoughtless, *done, *result], report: {edits: (absent)}}

  - name: only-new-messages-are-sent
    why: A step's cost does not grow with the history.
    server: scripted
    steps:
      - {op: conversation}
      - {op: step, onto: full, messages: [{role: user, content: !repeat [a, 5000]}]}
      - {op: step, onto: full, messages: [*done], expect: {report: {messagesAfter: 2}}}
      - {harness: requests, count: 2, lastBytesUnder: 100}

  - name: refusal
    why: A step that fails leaves the run as it was.
    steps:
      - *start
      - *first
      - op: step
        onto: full
        messages: [{role: robot, content: Hi}]
        error: {reason: INVALID_FIELD, metadata: {field: "messages[3].role"}}
      - *second

  - name: provider-body
    why: The body's model and system text count with the messages.
    steps:
      - op: conversation
        format: anthropic
        body: {model: claude-sonnet-5-5, max_tokens: 100, system: !repeat ["Be brief. ", 500]}
        options: {maxInputTokens: 100}
      - {op: step, onto: full, messages: [*ask], error: {reason: BUDGET_TOO_SMALL}}

  - name: bound-thinking
    why: A caller who goes on from an edited list keeps the thinking that follows it.
    steps:
      - {op: conversation, options: {model: "team:coder", toolCalls: all}}
      - op: step
        onto: full
        messages: [*ask, *thoughtless, *result, *done, *next]
        expect: {messages: [*ask, *said, *done, *next]}
      - op: step
        onto: pruned
        messages:
          - &signed
            role: assistant
            content: [{type: reasoning, text: hm, providerOptions: {anthropic: {signature: s}}}, *words]
          - *next
        expect: {messages: [*ask, *said, *done, *next, *signed, *next], report: {messagesBefore: 6}}

  - name: server-restart
    why: A restart in mid-stream changes no answer, in either style.
    server: own
    steps:
      - *start
      - *first
      - {harness: restart}
      - *second
      - {harness: restart}
      - *third-onto-pruned

  - name: idle-stream
    why: A stream that the server closed as idle starts again unseen.
    server: own
    steps: [*start, *first, {harness: idle}, *second]
