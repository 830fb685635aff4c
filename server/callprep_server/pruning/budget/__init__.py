"""Fit a history to a budget, with one cut from the originals.

Theory of operation
-------------------

The answer is `cut(history[:k]) + history[k:]`, where `k` is the last cut point.

*Where.* Cut points follow from sizes alone (`reckoning.py`). After a cut the history is reckoned at
that cut's target (`points.py`), whatever it really came to. The next cut point is the first model
call at which the target and all that came since pass the budget. So finding `k` takes no cut, a
history never seen costs one, and between cut points the start of the request does not change, which
keeps the provider's prompt cache.

*What.* `cut.py` is a pure function of the messages before `k`. It knows nothing of earlier cuts, so
it can bring back what has become relevant again. It goes through these modules in order:

    survey     reads: the units that stay or go whole (a step, a user's request), what ties them,
               and what may be done to each part
    floor      keeps what must stay: system text, pins, the first and latest request, what is unread
    ranking    lists offers to keep a little more, by their worth for a token
    choosing   takes the task, what the agent works by, the user's words, and then the offers,
               into a draft, while they fit
    writing    makes the extracts, places the notes and counts; if that misses the target, the
               draft is made again

Three rules keep the result true. The model's own parts are whole or gone. What is shortened is an
extract: the original with parts left out. What is removed is recorded in a note, which rides in a
result that stays and never gives an output the user's voice.

What a part says (`reading.py`) is a function of its text alone, and the last cut's readings are
kept to save reading again. No choice of an earlier cut is.

Sizes do not show all that a provider needs kept, so a cut may come out over its target. Then the
first call that no longer fits is a cut point too (`cutting.py`).

A worked example
----------------

The budget is 1,000 tokens and the low-water mark is 550. The task takes 50, and each step 200.

    task  A  B  C  D  E          1,050 at the call after E, which is a cut point
    task           D* E          the cut: A, B and C are gone, and a note in D's result records them

That came to 510, but is reckoned at 550. F and G bring the reckoning to 950, so they are appended
as they are. H brings it to 1,150, which makes the next cut point. That cut starts again from all
nine originals. If H edits the file that B read, it may well keep B:

    task     B*                H    notes in B's result record A, and C to G
"""

DEFAULT_LOW_WATER_PERCENT = 55
