"""Classes of day, each with a profile of every feature (Sec. 2.1)."""
