"""`tlkit glue` and its submission."""
