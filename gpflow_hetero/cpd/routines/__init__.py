"""Changes in a daily routine (Ch. 5).

`records` cuts timestamped rows into days, `profiles` sorts the days into classes, and `monitor`
compares each day with the routine. Axes: T days, S slots, K classes, D measures, R possible starts
of a change and B simulated records.
"""
