"""The loops that climb a bound. They sit below the models, and nothing here is public."""
