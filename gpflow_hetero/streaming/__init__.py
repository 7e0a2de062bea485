"""The state and the steps behind `ContinualSVGP.update`."""
