"""A table as summaries of pools of rows, and made-up rows that stand in for the real ones."""
