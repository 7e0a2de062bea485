"""Process-wide settings that a test may change for a while."""

import contextlib

import tensorflow as tf


@contextlib.contextmanager
def eagerly():
    """Run without tracing. A trace costs as much as ten eager steps."""
    before = tf.config.functions_run_eagerly()
    tf.config.run_functions_eagerly(True)
    try:
        yield
    finally:
        tf.config.run_functions_eagerly(before)


def optimise_graphs(enabled):
    """Switch Grappler, which users have on. It takes longer than it saves in a small fit."""
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": not enabled})
