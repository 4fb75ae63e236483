"""`tlkit serve`."""
