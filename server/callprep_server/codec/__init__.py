"""What every format is built on: JSON read in slices, an outline out of it, and edits into it.

The formats themselves are in `formats/`, and are found there by name.
"""
