"""Errors in the providers' own wordings, with figures that make the right share plain."""

import json

import pytest

from callprep_server.providers import too_long
from callprep_server.service.preparing.overflow import _first, _plain, overflow_in

LIMIT = "This model's maximum context length is 3000 tokens."
# In each, 4,000 tokens were sent, and there is room for 2,000.
HALF_FITS = [
    "prompt is too long: 4000 tokens > 2000 maximum",
    "input length and `max_tokens` exceed context limit: 4000 + 1000 > 3000, decrease it",
    f"{LIMIT} However, you requested 5000 tokens (4000 in the messages, 1000 in the completion).",
    f"{LIMIT} However, you requested about 5000 tokens (3500 of text input, 500 of tool input, "
    "1000 in the output).",
    f"{LIMIT} However, you requested 1000 output tokens and your prompt contains 4000 input tokens",
    f"'max_tokens' is too large: 1000. {LIMIT[:-1]} and your request has 4000 input tokens",
    "Input tokens exceed the configured limit of 2000 tokens. Your messages resulted in 4,000.",
    "The decoder prompt (length 4000) is longer than the maximum model length of 2000.",
    "Prompt contains 4000 tokens, too large for model with 2000 maximum context length",
    "The input token count (4000) exceeds the maximum number of tokens allowed (2000).",
    "Unable to submit request because the input token count is 4000 but model only supports up to "
    "2000",
    "Requested token count exceeds the model's maximum context length of 3000 tokens. You "
    "requested a total of 5000.0 tokens: 4000 tokens from the input messages and 1000.0 tokens for "
    "the completion.",
    "The input (4000 tokens) is longer than the model's context length (2000 tokens).",
    '{"type":"exceed_context_size_error","n_prompt_tokens":4000,"n_ctx":2000}',
    "request (4000 tokens) exceeds the available context size (2000 tokens), try increasing it",
    "Trying to keep the first 4000 tokens when context the overflows. However, the model is loaded "
    "with context length of only 2000 tokens",
    "The number of tokens to keep is greater than the context length (n_keep: 4000 >= n_ctx: 2000)",
    "`inputs` tokens + `max_new_tokens` must be <= 3000. Given: 4000 `inputs` tokens and 1000 "
    "`max_new_tokens`",
    "`inputs` must have less than 2000 tokens. Given: 4000",
    "Please reduce the length of the messages. Current length is 4000 while limit is 2000",
    "Your request exceeded model token limit: 2000 (requested: 4000)",
    "Input length 4000 exceeds the maximum allowed input length of 2000 tokens.",
    "prompt token count of 4000 exceeds the limit of 2000",
    "The prompt is too long: 4000, model maximum context length: 2000",
]
# These tell that there is room for 2,000, and not how many were sent.
ONLY_THE_LIMIT = [
    f"{LIMIT} However, you requested 1000 output tokens and your prompt contains at least 2001 "
    "input tokens",
    f"{LIMIT} However, you requested 1000 output tokens and your prompt contains 90000 characters",
    "You passed 2001 input tokens and requested 1000 output tokens. However, the model's context "
    "length is only 3000 tokens",
    "The input token count exceeds the maximum number of tokens allowed 2000.",
    "Range of input length should be [1, 2000]",
]
NO_FIGURES = [
    "Your input exceeds the context window of this model.",
    "Input is too long for requested model.",
    "Request payload size exceeds the limit: 20971520 bytes.",
    "Please reduce the length of the messages or completion",
    "Prompt exceeds max length",
    "context_length_exceeded",
]
OTHER_FAULTS = [
    (
        400,
        f"{LIMIT} However, you requested 3010 tokens (10 in the messages, 3000 in the completion)",
    ),
    (
        400,
        "`max_tokens` must be less than or equal to `512`, which is less than the `context_window`",
    ),
    (400, "max_tokens (9000) exceeds model's maximum output tokens (4000)"),
    (400, "max_tokens is too large: 99999"),
    (400, "Invalid 'tools[0].name': string too long."),
    (400, "Unknown parameter: 'context_window'."),
    (400, "Too many tokens, please wait before trying again."),
    (413, "Request too large for model on tokens per minute (TPM): Limit 6000, Requested 9000"),
    (429, "Too many tokens"),
]


def error(message):
    return json.dumps({"error": {"message": message}}).replace(">", "\\u003e").encode()


@pytest.mark.parametrize("message", HALF_FITS)
def test_figures_give_the_share_that_fits(message):
    assert overflow_in(400, error(message)).share(9000) == pytest.approx(0.45)


@pytest.mark.parametrize("message", ONLY_THE_LIMIT)
def test_a_limit_alone_is_held_against_our_own_count(message):
    assert overflow_in(400, error(message)).share(20_000) == pytest.approx(0.09)
    assert overflow_in(400, error(message)).share(1900) == 0.7


@pytest.mark.parametrize("message", NO_FIGURES)
def test_with_no_figures_a_fixed_share_is_tried(message):
    assert overflow_in(400, error(message)).share(9000) == 0.7


@pytest.mark.parametrize(("status", "message"), OTHER_FAULTS)
def test_a_fault_that_no_cut_would_cure_tightens_nothing(status, message):
    assert overflow_in(status, error(message)) is None


def test_each_pattern_with_figures_has_an_example():
    texts = [_plain(error(message)) for message in HALF_FITS + ONLY_THE_LIMIT]
    unused = [each for each in too_long.WITH_FIGURES if not any(_first((each,), t) for t in texts)]
    assert unused == []
