"""The three GPflow models. They own the parameters, and leave the work to the layers below."""
