"""All the text that callprep ever adds to a history."""

# What repairs add.
UNKNOWN_OUTCOME = (
    "No result was recorded for this call, so its outcome is unknown: it may or may not have run."
)
UNREAD_MEDIA = "[a file was left out here, since this model cannot read it]"
EXCESS_MEDIA = "[a file was left out here, to stay within the provider's limits]"
EMPTY_ERROR = "The tool failed and gave no message."
DOCUMENT_LABEL = "(Attached.)"
UNPARSED_ARGUMENTS = "unparsed_arguments"  # The key under which arguments that are no JSON stay.
PLACEHOLDER_SIGNATURE = "skip_thought_signature_validator"  # Google documents it for foreign calls.
# For a turn that the provider wants and nobody took.
ASSISTANT_TURN = "(No reply.)"
USER_TURN = "(Start of the conversation.)"
# Added after a last assistant message, where the model refuses to continue one.
GO_ON = "Continue."

# What a budget adds. None of it stands in the model's turns.
PLACEHOLDER = "[removed to fit the context window]"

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
NAMED_USER_SAID = "the user {name:.64} said: "
ENDED = " → "
FAILED_CALL = "(failed or denied) "
EMPTY_OUTPUT = "(no output)"
LONG_OUTPUT = "(long output)"
NO_RESULT = "(outcome unknown)"
SHORTENED = "(shortened, and still here)"
REPLY_REMOVED = "the assistant had answered here, and that was removed too"
# These lists leave out what the model sees elsewhere, so each label says that it is partial.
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
