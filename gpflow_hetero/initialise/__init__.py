"""Reading a table, and the quick looks at it from which a model is planned."""
