"""File formats, tag schemes, and the alignment of words, tokens and windows."""
