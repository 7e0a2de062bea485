"""Modules, and bringing many of them into one model's terms."""
