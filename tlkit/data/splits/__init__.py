"""Finding splits, holding data out, and keeping groups together."""
