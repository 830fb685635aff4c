"""Make a history acceptable to its provider. Each repair is one unit in one of these lists.

A fault that shows in one message is mended by a function in `message_repairs.REPAIRS`. A fault that
takes more of the history to see has a stage of its own.
"""

from callprep_server.pruning.repair.bound_thinking import BoundThinking, BoundThinkingBeforeCuts
from callprep_server.pruning.repair.cache_markers import CacheMarkers
from callprep_server.pruning.repair.citations import DanglingCitations
from callprep_server.pruning.repair.ends import (
    LeadingToolSteps,
    PrefillMark,
    PrefillSpace,
    TrailingText,
)
from callprep_server.pruning.repair.file_names import FileNames
from callprep_server.pruning.repair.long_steps import LongSteps
from callprep_server.pruning.repair.media import RequestLimits
from callprep_server.pruning.repair.message_repairs import MessageRepairs
from callprep_server.pruning.repair.problems import UndeclaredTools
from callprep_server.pruning.repair.reasoning_items import ReasoningItems, RepeatedItems
from callprep_server.pruning.repair.signatures import Signatures
from callprep_server.pruning.repair.thinking_first import TextBeforeThinking
from callprep_server.pruning.repair.turns import (
    MissingTurns,
    MissingTurnsAfterCuts,
    Neighbours,
    SystemMessages,
    SystemMessagesAfterCuts,
    SystemPlacement,
    TextBeforeCalls,
)
from callprep_server.pruning.stage import Stage

# Faults that the history came with.
BEFORE_RULES: list[type[Stage]] = [
    FileNames,
    MessageRepairs,
    TrailingText,
    PrefillSpace,
]
# Repairs that change the token count, so that the budget is spent on just what is sent.
BEFORE_BUDGET: list[type[Stage]] = [
    SystemMessages,
    MissingTurns,
    RequestLimits,
    BoundThinkingBeforeCuts,
]
# Faults that rules and cuts can cause too. None of these adds tokens, so none breaks a budget.
AFTER_BUDGET: list[type[Stage]] = [
    LeadingToolSteps,
    TextBeforeThinking,
    DanglingCitations,
    RepeatedItems,
    ReasoningItems,
    BoundThinking,
    Signatures,
    PrefillMark,
    SystemMessagesAfterCuts,
    MissingTurnsAfterCuts,
    Neighbours,
    TextBeforeCalls,
    SystemPlacement,
    UndeclaredTools,
    LongSteps,
    CacheMarkers,
]
