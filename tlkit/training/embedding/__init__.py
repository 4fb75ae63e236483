"""Training an embedder, with labels or from a corpus alone."""
