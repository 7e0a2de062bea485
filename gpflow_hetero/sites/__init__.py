"""Making sites from rows or from q, and keeping them in a model."""
