"""`tlkit compare`."""
