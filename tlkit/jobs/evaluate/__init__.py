"""`tlkit evaluate`."""
