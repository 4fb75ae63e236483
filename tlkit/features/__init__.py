"""Choosing and combining layers, pooling, and the feature store."""
