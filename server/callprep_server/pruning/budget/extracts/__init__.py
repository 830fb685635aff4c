"""Make a text smaller and keep it true. These are pure functions of text.

An extract is the original with parts left out, and each gap marked. Lines keep their order, a
wrapper keeps both its ends, and failures stay. An extract of JSON is JSON, in which each value is
still in its own record. An extract of an extract is one of the original too.
"""
