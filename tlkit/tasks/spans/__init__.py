"""Entities that may nest or overlap."""
