"""The kinds of local latents. Their base class is in core/level.py."""
