"""Turns tables, as users hold them, into the float arrays that the models compute with."""

from .columns import has_column_names
from .data import encode_data, require_observations
from .inputs import InputColumn, InputSchema
from .outputs import output_columns
from .stacking import stack_outputs

__all__ = [
    "InputColumn",
    "InputSchema",
    "encode_data",
    "has_column_names",
    "output_columns",
    "require_observations",
    "stack_outputs",
]
