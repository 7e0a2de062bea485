"""Exporting a model as a graph that needs only TensorFlow."""
