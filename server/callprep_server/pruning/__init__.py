"""Outline and policy in, edits out. Nothing here knows gRPC, JSON, a clock or a file."""
