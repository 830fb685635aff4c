"""`PrepareCall`: a provider's body in, the body to send out.

It is `PruneJson` with a recipe around it. `history.prepare` has the steps in order:

    opening    finds the first user message, which keeps a conversation on one target of a split
    recipe     chooses the model, applies its alias's settings, and plans the pruning
    history    prunes the messages, and puts the body together
    overflow   reads a provider's "too long", after which the history is cut further

A recipe is worked out once for a conversation, and stays with its history. Three callers keep that
history for the next step, each in its own way: the cache of unary calls, a `PrepareStream`, and an
adapter's session. All three go on from it through `prepare`.
"""
