"""Entity tags: their schemes, their spellings, and the spans that they stand for."""
