"""Picking the rows to label next."""
