"""Finding and reading the files of a checkpoint, in a folder or on the Hub."""
