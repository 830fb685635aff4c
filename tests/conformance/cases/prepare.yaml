samples:
  - &hi {role: user, content: Où}
  - &splits
    harness: reload
    config:
      providers:
        team:
          languageModels:
            either:
              split: [{model: "openai:gpt-4o", weight: 1}, {model: "openai:gpt-4.1", weight: 999}]
              failover: ["anthropic:claude-haiku-4-5", "openai:gpt-4o-mini"]

cases:
  - name: alias
    why: The body gets the model's own id, and the alias's settings and instructions under its own.
    steps:
      - op: prepareCall
        format: anthropic
        body: {model: "team:chat", messages: [*hi], system: Mine}
        expect:
          body: {model: claude-sonnet-5-5, messages: [*hi], system: Mine, max_tokens: 4096}
          report: {model: "anthropic:claude-sonnet-5-5"}
      - {op: prepareCall, format: anthropic, body: {model: "team:none", messages: [*hi]}, error: {reason: NO_SUCH_MODEL}}

  - name: unknown-model
    why: A model that nothing describes has no targets, and its body is left alone.
    steps:
      - op: prepareCall
        format: openai-chat
        body: &house {model: house-model, messages: [*hi]}
        expect: {body: *house, targets: []}

  - name: raw
    why: The generated types reach PrepareCall.
    steps:
      - op: call
        rpc: PrepareCall
        request: {format: FORMAT_OPENAI_CHAT, json: '{"model":"openai:gpt-4o","messages":[{"role":"user","content":"Hi"}]}'}
        expect: {targets: [{modelKey: model, alias: true, model: {modelId: gpt-4o}}]}

  - name: split-and-failover
    why: A routing key chooses the target, and a call's targets are those that speak its format.
    server: scripted
    steps:
      - *splits
      - op: resolveModel
        id: "team:either"
        kind: language
        expect: {modelId: gpt-4o, failover: ["anthropic:claude-haiku-4-5", "openai:gpt-4o-mini"]}
      - {op: resolveModel, id: "team:either", kind: language, routingKey: é, expect: {modelId: gpt-4.1}}
      - op: pruneMessages
        messages: [*hi]
        options: {model: "team:either", routingKey: é}
        expect: {report: {model: "openai:gpt-4.1"}}
      - op: prepareCall
        format: openai-chat
        body: {model: "team:either", messages: [*hi]}
        options: {routingKey: é}
        expect: {targets: ["openai:gpt-4.1", "openai:gpt-4o-mini"]}
