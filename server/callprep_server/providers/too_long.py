"""How providers and servers say that a request is too long, and what only looks like that.

Each pattern is matched against the error in lower case, with no separators in its numbers. Between
`<` and `>` stands a number of tokens:

    limit      what the model takes
    sent       the input
    at_least   the input, of which the server has counted only the start
    output     the room asked for the answer, where it shares the limit
    total      the input and that room together
"""

# The first that matches counts, so of two that can match one error, the more telling comes first.
WITH_FIGURES = (
    # Anthropic
    r"exceed context limit: <sent> \+ <output> > <limit>",
    r"too long: <sent> tokens > <limit>",
    # OpenAI, and vLLM, OpenRouter, DeepSeek, xAI and Mistral after it
    r"length is <limit> tokens.{0,80}?<total> tokens \(.{0,120}?\b<output> (?:in|for) the "
    r"(?:completion|output)",
    r"length is <limit> tokens.{0,40}?<output> output tokens.{0,40}?at least <at_least> input",
    r"length is <limit> tokens.{0,40}?<output> output tokens.{0,40}?contains <sent> input",
    r"length is <limit> tokens.{0,40}?<output> output tokens.{0,40}?contains \d+ characters",
    r"too large: <output>\..{0,60}?length is <limit> tokens and your request has <sent> input",
    r"passed <at_least> input tokens and requested <output> output.{0,80}?is only <limit>",
    r"(?:length is|limit of) <limit>\b.{0,80}?(?:resulted in|requested|contains|has) "
    r"(?:about )?<sent>",
    r"prompt \(length <sent>\) is longer than the maximum model length of <limit>",
    r"prompt contains <sent> tokens.{0,60}?too large for model with <limit> maximum",
    # Google
    r"token count \(<sent>\) exceeds.{0,60}?\(<limit>\)",
    r"token count is <sent> but model only supports up to <limit>",
    r"token count exceeds the maximum number of tokens allowed \(?<limit>",
    # SGLang
    r"length of <limit> tokens.{0,60}?<sent> tokens from the input.{0,20}?<output> tokens for",
    r"input \(<sent> tokens\) is longer than the model.{1,6}s context length \(<limit>",
    # llama.cpp, LM Studio and Ollama
    r"n_prompt_tokens\W{1,6}<sent>\W{1,6}n_ctx\W{1,6}<limit>",
    r"request \(<sent> tokens\) exceeds the available context size \(<limit>",
    r"keep the first <sent> tokens.{0,120}?context length of only <limit>",
    r"n_keep: <sent> ?>= n_ctx: <limit>",
    # Text Generation Inference, and Together after it
    r"must be <= <limit>\. given: <sent> `inputs` tokens and <output> `max_new_tokens`",
    r"`inputs` must have less than <limit> tokens\. given: <sent>",
    # Cerebras, Moonshot, DashScope, GitHub Copilot and others
    r"current length is <sent> while limit is <limit>",
    r"exceeded model token limit: <limit> \(requested: <sent>",
    r"range of input length should be \[1, <limit>\]",
    r"(?:input length|token count of|prompt length) \(?<sent>\b.{0,10}? exceeds.{0,60}?\b<limit>",
    r"prompt is too long: <sent>, model maximum context length: <limit>",
)

WITHOUT_FIGURES = (
    r"context_length_exceeded|exceed_context_size|context_?window_?exceeded|request_too_large",
    r"exceed(?:s|ed|ing)?\b.{0,40}?\bcontext (?:length|window|size|limit)",
    r"context (?:length|window|size|limit) (?:has been |is |was )?(?:exceed|overflow|full)",
    r"maximum (?:context|prompt) length|(?:longer|greater) than the.{0,20}? context length",
    r"(?:prompt|input|request|payload|entity)s? (?:is |are |was )?too (?:long|large)",
    r"too many (?:input |total text )(?:tokens|bytes)|too many tokens",
    r"input token count.{0,40} exceeds|input tokens exceed|payload size exceeds",
    r"prompt exceeds max|reduce the length of the (?:messages|input|prompt)",
    r"exceeded model token limit",
    r"max_tokens must be at least 1, got -\d\d",  # vLLM, of the room that the input has left.
)

# llama.cpp says this too when other requests have filled its cache, so it teaches no budget.
MAY_PASS = (r"context size has been exceeded",)

# No shorter history would cure these, whatever else they say.
OTHER_FAULTS = (
    r"rate[ _]limit|\bper[ -](?:min|hour|day)|\bquota\b|throttl|please wait",
    r"(?<!\+ `)max_\w{0,20}tokens`? must be (?:less|at most|<)|maximum output tokens",
)
