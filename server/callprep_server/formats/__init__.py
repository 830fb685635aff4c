"""One module a format: history to outline, and edits to history.

A format never converts a history, so whatever it does not understand passes through untouched.
"""
