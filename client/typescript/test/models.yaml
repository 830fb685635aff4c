providers:
  local:
    api: openai-chat
    baseUrl: http://127.0.0.1:1/v1
  vertex.eu: { fallbackProvider: openai }
  help.chat: { fallbackProvider: openai }
  xai:
    baseUrl: http://127.0.0.1:2/proxy/v1
  team:
    languageModels:
      agent:
        model: openai:gpt-4o
        settings:
          temperature: 0.5
          maxOutputTokens: 100
          headers: { x-team: search, x-tier: gold }
          providerOptions: { openai: { user: team, store: false } }
        instructions: Be brief.
        middleware:
          - { type: extractJson }
          - { type: extractReasoning, tagName: think }
          - { type: addToolInputExamples, prefix: "For example:" }
          - { type: simulateStreaming }
      private: local:qwen
      moved: xai:grok-4
      pinned:
        model: openai:gpt-4o
        prune: { maxInputTokens: 500, pinnedMessages: [5] }
      canary:
        split:
          - { model: openai:gpt-4o, weight: 50 }
          - { model: openai:gpt-4.1, weight: 50 }
      sturdy:
        model: openai:gpt-4o
        failover: [groq:llama-3.3-70b-versatile, local:qwen, anthropic:claude-sonnet-4-5]
        settings: { temperature: 0.5, headers: { x-team: search } }
        instructions: Be brief.
    embeddingModels:
      search:
        model: openai:text-embedding-3-large
        settings: { providerOptions: { openai: { dimensions: 2, user: team } } }
      sturdy:
        model: openai:text-embedding-3-large
        failover: [openai:text-embedding-3-small, local:text-embedding-3-large]
      canary:
        split:
          - { model: openai:text-embedding-3-large, weight: 50 }
          - { model: openai:text-embedding-3-small, weight: 50 }
    speechModels:
      voice:
        model: openai:tts-1
        settings: { headers: { x-team: voice } }
    imageModels: { any: openai:gpt-image-1 }
    transcriptionModels: { any: openai:whisper-1 }
    rerankingModels: { any: cohere:rerank-v3.5 }
    videoModels: { any: google:veo-3.0-generate-001 }
    evaluationModels: { any: openai:judge }
    extractionModels: { any: openai:reader }
    files: openai
    skills: anthropic
