"""The run-length filter for any series, and its models of a segment (Ch. 4)."""
