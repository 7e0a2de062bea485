"""Filling the gaps of a table."""
