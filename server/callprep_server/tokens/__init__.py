"""What content costs a model family, in tokens. Everything is counted offline."""
