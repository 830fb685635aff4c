"""How many tokens of input a model takes, once there is room for its answer."""

from callprep.v1 import pruning_pb2 as pb
from callprep_server.codec.format import BodyFacts
from callprep_server.registry import Target
from callprep_server.tokens.costs import TokenCosts

# If nothing limits the answer, it gets the window divided by `_ANSWER_SHARE`, and at most
# `_LONG_ANSWER` tokens.
_ANSWER_SHARE = 8
_LONG_ANSWER = 32_000


def window_of(
    options: pb.PruneOptions,
    target: Target | None,
    costs: TokenCosts,
    facts: BodyFacts,
    settings: BodyFacts,
) -> int | None:
    """The bound on the input, or None if the model's limit is not known."""
    if not target or target.max_input_tokens is None:
        return None
    limit = min(target.max_input_tokens, 2**32 - 1)
    answer = facts.max_output_tokens or settings.max_output_tokens or 0
    if options.HasField("reserve_output_tokens"):
        answer = options.reserve_output_tokens
    elif options.fit_window and not answer:
        answer = min(limit // _ANSWER_SHARE, _LONG_ANSWER, target.max_output_tokens or limit)
    return max(costs.input_room(limit, answer), 0)
