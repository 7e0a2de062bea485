"""The sparse GP: its prior, q, sites and bound, and the view through which all else sees a model.

Axes: Q latents u, M inducing points, J parameter functions f = W u + mean, P outputs, N rows and
D inputs. The latents are whitened: u(Z) = L v with L Lᵀ = K(Z, Z), so the prior on v is N(0, I).
"""
