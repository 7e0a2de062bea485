"""GPflow models. They own the parameters, and leave the mathematics to `inference`."""
