"""`tlkit extract` and `tlkit.Embedder`."""
