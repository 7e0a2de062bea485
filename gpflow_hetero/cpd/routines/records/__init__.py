"""From timestamped rows, as devices write them, to days of slots."""
