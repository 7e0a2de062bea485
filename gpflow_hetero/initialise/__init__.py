"""What `from_data` chooses: likelihoods, kernels, inducing points, W and the mean."""
