"""Data for search: documents, queries, and which of the first answer each of the second."""
