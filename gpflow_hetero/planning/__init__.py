"""From a table to a model: `choose` makes a `Plan`, and `build` makes its parts."""
