"""Products of exact GP experts, the baselines of the thesis's Tables 2 and 3."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve


def combine_experts(partitions, X, variance, lengthscale, noise, offset=0.0):
    """The mean and variance of f at X under PoE, GPoE, BCM and rBCM, with one RBF kernel."""

    def kernel(left, right):
        return variance * np.exp(-0.5 * np.square((left - right.T) / lengthscale))

    plain, robust = np.zeros((2, 3, len(X)))
    for inputs, y in partitions:
        factor = cho_factor(kernel(inputs, inputs) + noise * np.eye(len(inputs)))
        cross = kernel(inputs, X)
        weights = cho_solve(factor, cross)
        precision = 1 / (variance - np.sum(weights * cross, axis=0))
        terms = np.stack([precision, precision * ((y[:, 0] - offset) @ weights), np.ones(len(X))])
        plain += terms
        robust += terms * 0.5 * np.log(variance * precision)

    def gaussian(terms, less_the_prior):
        precision = terms[0] + less_the_prior * (1 - terms[2]) / variance
        return offset + terms[1] / precision, 1 / precision

    return {
        "PoE": gaussian(plain, False),
        "GPoE": gaussian(plain / len(partitions), False),
        "BCM": gaussian(plain, True),
        "rBCM": gaussian(robust, True),
    }
