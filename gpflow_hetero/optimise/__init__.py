"""The two loops that climb a bound, and the driver that runs them."""
