"""The Python adapter behind a port. It decides nothing about a call: `AdaptCall` does."""
