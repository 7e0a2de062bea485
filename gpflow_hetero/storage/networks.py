"""Keras networks, such as a deep kernel holds.

Keras's own loader can import and call anything, so a file only names some plain layers.
"""

from typing import Any

import tensorflow as tf
from gpflow.keras import tf_keras as keras

from .errors import corrupt

_LAYERS = (
    *("Activation", "AveragePooling1D", "AveragePooling2D", "BatchNormalization", "Conv1D"),
    *("Conv2D", "Dense", "Dropout", "ELU", "Flatten", "LayerNormalization", "LeakyReLU"),
    *("MaxPooling1D", "MaxPooling2D", "ReLU", "Reshape"),
)
_ACTIVATIONS = "elu", "gelu", "linear", "relu", "selu", "sigmoid", "softplus", "swish", "tanh"


def take_apart(network: Any, place: str) -> dict[str, Any]:
    is_whole = type(network) is keras.Sequential and network.built
    layers = [(type(each).__name__, _settings(each)) for each in network.layers] if is_whole else []
    is_stock = is_whole and all(
        type(each) is getattr(keras.layers, type(each).__name__, None) for each in network.layers
    )
    if not (is_stock and all(_is_plain(*layer) for layer in layers)):
        raise TypeError(
            f"Cannot save {place}: a Keras network must be a built Sequential of the layers "
            f"{', '.join(_LAYERS)}, with no constraints or regularisers, and with activations "
            f"among {', '.join(_ACTIVATIONS)}. Write any other as a registered gpflow.Module."
        )
    inputs = tuple(network.layers[0].input_shape[1:]), network.layers[0].dtype
    return {
        "inputs": inputs,
        "layers": layers,
        "weights": [w for each in network.layers for w in each.weights],
    }


def put_together(inputs: Any, layers: Any, weights: list[tf.Variable]) -> Any:
    if not all(_is_plain(*layer) for layer in layers):
        raise corrupt("a Keras network has a layer or a setting that is not allowed.")
    left = list(weights)

    def saved_weight(create: Any, **options: Any) -> tf.Variable:
        """In place of a new one, whose size the file could otherwise choose freely."""
        if not left or left[0].shape != options["shape"]:
            raise corrupt("the weights of a Keras network do not fit its layers.")
        return create(**options | {"initial_value": left.pop(0).read_value()})

    built = [getattr(keras.layers, name)(**settings) for name, settings in layers]
    network = keras.Sequential([keras.layers.InputLayer(inputs[0], dtype=inputs[1])])
    with tf.variable_creator_scope(saved_weight):
        for layer in built:
            network.add(layer)
    return network


def _settings(layer: Any) -> dict[str, Any]:
    config = layer.get_config().items()
    return {
        key: value for key, value in config if not key.endswith("initializer") and key != "name"
    }


def _is_plain(name: str, settings: dict[str, Any]) -> bool:
    """Keras looks up any object that a setting describes, in a dict or by its name."""
    is_simple = all(
        value is None
        or (
            not key.endswith(("initializer", "regularizer", "constraint"))
            and not isinstance(value, dict)
        )
        for key, value in settings.items()
    )
    return name in _LAYERS and is_simple and settings.get("activation", "linear") in _ACTIVATIONS
