"""A Gaussian copula, which joins the predictive distributions of a row's outputs.

An output with ordered values has one *score*, z = Φ⁻¹(cdf(y)), and a discrete value is an interval
of it. A categorical output has a score for each class, and shows the class whose score plus an
offset is the largest. A row's S scores are jointly Gaussian.
"""
