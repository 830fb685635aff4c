"""The only text that a budget ever adds to a history. None of it stands in the model's turns."""

PLACEHOLDER = "[removed to fit the context window]"
UNKNOWN_OUTCOME = (
    "No result was recorded for this call, so its outcome is unknown: it may or may not have run."
)

# An extract explains its first gap, and has the short mark at the others.
GAP = "[…]"
FIRST_GAP_START = "[callprep left out text here"
FIRST_GAP = FIRST_GAP_START + " and at each " + GAP + "{recall}]"
MORE_ITEMS = " {count} items in all"

# A note on removed steps is a heading and its entries, between two tags.
NOTE_TAG = "callprep-note"
NOTE_HEADING = "Removed {where}, to fit the context window: {what}.{recall}"
ASSISTANT_SAID = "the assistant said: "
ASSISTANT_REPLIED = "to a message that was removed, the assistant said: "
ALSO_SAID = "; and in that reply the assistant said: "
USER_SAID = "the user said: "
ENDED = " → "
FAILED_CALL = "(failed or denied) "
EMPTY_OUTPUT = "(no output)"
LONG_OUTPUT = "(long output)"
NO_RESULT = "(outcome unknown)"
SHORTENED = "(shortened, and still here)"
REPLY_REMOVED = "the assistant had answered here, and that was removed too"
# What stands elsewhere is left out of these, so each says that it is not all.
SOME_LINES = "scattered lines of what was written:"
INPUT_NAMES = "some names in it: "
OUTPUT_NAMES = "some names in its output: "

HOW_TO_RECALL = "; to get it, call {tool} with id {id}"
HOW_TO_RECALL_STEPS = " To get a call's input and output, call {tool} with its id."
RECALLED_CALL = "Input:\n{input}\n\nOutput:\n{output}"
NEXT_PAGE = "[callprep: page {page} of {pages}; for the next, call {tool} with id {id}/{next}]"
LAST_PAGE = "[callprep: page {pages} of {pages}, the last]"
NO_SUCH_PAGE = "[callprep: there is no such page; the last is {id}/{pages}]"
NOT_RECALLED = "[callprep: the history no longer has the content of this id, or never had it]"
FILE_TOO_LARGE = "[callprep: a file stood here, and the output is too large to come back with it]"
SHARED_ID = "[callprep: several calls have this id; ask with the id that a note or a mark gives]"
EARLIER_OUTPUT = (
    "{pointer}\n[callprep: the earlier output may have been cut, so here it is]\n{output}"
)
