"""`tlkit probe`."""
