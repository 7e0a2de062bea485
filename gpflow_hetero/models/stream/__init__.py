"""Holds the public import path of `UpdateReport`."""
