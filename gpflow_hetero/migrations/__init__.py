"""What brings the objects in older files to today's form. Importing a file here registers it."""

from . import changepoints, likelihoods, models  # noqa: F401
