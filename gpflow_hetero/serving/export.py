"""`export`, which writes a SavedModel."""

import os
from collections.abc import Sequence
from typing import Any

import gpflow
import numpy as np
import tensorflow as tf

from ..core.mixture import MixturePredictor, typical_rows
from ..core.sources import view_of
from ..likelihoods.heterogeneous import PREDICTION_METHODS
from ..structure import structure
from .inputs import InputEncoder
from .outputs import summaries_of


def export(
    model: gpflow.models.GPModel,
    folder: str | os.PathLike[str],
    quantiles: Sequence[float] = (0.05, 0.5, 0.95),
) -> None:
    """Write a SavedModel that predicts as `predict_outputs` does, with TensorFlow alone.

    Its signature `serving_default` takes a vector for each input, by name: float64 for numbers,
    text for labels, and float64 seconds since 1970 for times. NaN and "" are gaps. In a name,
    "_" replaces all but the letters A to Z and digits, and "x" precedes a start that is no letter,
    a keyword of Python, and "self".

    For an output "price" it returns "price/mean", "price/stddev" and "price/q0.95", as far as the
    likelihood defines those. For classes it returns "kind/probs", and the likeliest "kind/label".

    :param quantiles: probabilities between 0 and 1.
    """
    levels = np.ravel(quantiles).astype(float).tolist()
    if not all(0 < level < 1 for level in levels):
        raise ValueError(f"quantiles must lie between 0 and 1, but they are {quantiles!r}.")
    gp = view_of(model, every_row=True)
    gp.likelihood.refuse_overrides(*PREDICTION_METHODS)
    encoder, inputs = InputEncoder(gp), gp.input_distribution()
    # Made outside the graph, so that what depends on no row is worked out once.
    predictor = MixturePredictor(gp.predictor(), inputs)
    summaries = [summaries_of(output, levels) for output in gp.outputs]

    def predict(columns: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        X = encoder(columns)
        found: dict[str, tf.Tensor] = {}
        blocks = gp.predict_blocks(X, None if gp.has_own_predictions() else predictor.marginals(X))
        X = typical_rows(X, inputs, gp.schema.category_positions)
        for name, summarise, block in zip(gp.output_names, summaries, blocks, strict=True):
            found |= {f"{name}/{key}": value for key, value in summarise(X, *block).items()}
        return found

    function = tf.function(predict, autograph=structure(gp.source).has_user_code)
    signature = function.get_concrete_function(encoder.specs)
    root: Any = tf.Module()
    root.tables, root.state = encoder.tables, list(signature.variables)
    tf.saved_model.save(root, os.fspath(folder), signature)
