"""tlkit against its peers: `python -m benchmarks --help`."""
