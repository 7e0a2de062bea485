"""Turns tables, as users hold them, into the float arrays that the models compute with."""

from .columns import has_column_names, row_index
from .data import encode_data, require_observations
from .durations import duration_in_days
from .inputs import InputColumn, InputSchema
from .outputs import output_columns
from .stacking import stack_outputs

__all__ = [
    "InputColumn",
    "InputSchema",
    "duration_in_days",
    "encode_data",
    "has_column_names",
    "output_columns",
    "require_observations",
    "row_index",
    "stack_outputs",
]
