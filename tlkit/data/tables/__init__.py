"""Turning a table's rows into examples."""
