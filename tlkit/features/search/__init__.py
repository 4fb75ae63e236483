"""Exact search in bounded memory, by vectors, by BM25 and by both."""
