"""Finding what is wrong with data before any weights load."""
