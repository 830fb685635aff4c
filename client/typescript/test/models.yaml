providers:
  local:
    api: openai-chat
    baseUrl: http://127.0.0.1:1/v1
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
    embeddingModels:
      search:
        model: openai:text-embedding-3-large
        settings: { providerOptions: { openai: { dimensions: 2, user: team } } }
    speechModels:
      voice:
        model: openai:tts-1
        settings: { headers: { x-team: voice } }
    files: openai
