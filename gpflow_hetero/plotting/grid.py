"""The inputs at which to draw a model: a grid along one or two, with the rest held still."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis

from ..core.view import SparseGP
from ..tables.columns import shortened
from ..tables.inputs import Encoded
from .axes import caption, date_ticks, label, label_ticks

Along = str | int | Sequence[str | int] | None

_POINTS = {1: 200, 2: 50}
_POINTS_PER_PERIOD, _MOST_POINTS = 24, 20_000
_NO_LABEL = -(2.0**60)


class Grid:
    """`rows` [N, D] holds every combination of the `ticks` of the inputs at `positions`.

    :param X: encoded inputs, which give the ranges and the typical values.
    """

    def __init__(
        self, gp: SparseGP, X: np.ndarray, along: Along, at: Mapping[str, Any] | None
    ) -> None:
        self._columns, names = gp.schema.columns, gp.schema.names
        categories = gp.schema.category_positions
        held = {position_of(name, names, "input"): value for name, value in (at or {}).items()}
        if along is None:
            offsets = [c for output in gp.outputs for c in output.input_columns]
            fixed = {*held, *offsets, *gp.schema.group_positions}
            given = enumerate(gp.schema.given.columns)
            free = [d for d, column in given if not (d in fixed or column.ignored)] or [0]
            numeric = [d for d in free if d not in categories]
            along = numeric if len(free) == len(numeric) == 2 else (numeric or free)[:1]
        along = [along] if isinstance(along, str | int | np.integer) else along
        self.positions = [position_of(name, names, "input") for name in along]
        if len(set(self.positions)) != len(along) or len(along) not in _POINTS:
            raise ValueError(f"along must name one input or two different ones, not {along!r}.")

        typical = np.quantile(X, 0.5, axis=0, method="lower")
        for d in categories:
            typical[d] = np.bincount(np.maximum(X[:, d].round(), 0).astype(int)).argmax()
        # A label that no group has gives the population's prediction.
        self._population = [d for d in gp.schema.group_positions if d not in held]
        self.groups_held = [
            d
            for d, column in enumerate(self._columns)
            if d not in (*self.positions, *self._population) and (column.group or column.series)
        ]
        typical[self._population] = _NO_LABEL
        for d, value in held.items():
            typical[d] = self._columns[d].encode([value])[0]
        self.ticks = [
            np.arange(len(self._columns[d].labels), dtype=float)
            if d in categories
            else np.linspace(X[:, d].min(), X[:, d].max(), _count_ticks(gp, X, d, len(along)))
            for d in self.positions
        ]
        mesh = np.stack(np.meshgrid(*self.ticks), -1).reshape(-1, len(along))
        self.rows = np.tile(typical, (len(mesh), 1)).view(Encoded)
        self.rows[:, self.positions] = mesh
        held_first = dict.fromkeys([*held, *range(len(names))])
        self.others = [d for d in held_first if d not in self.positions]

    def is_category(self) -> bool:
        return self._columns[self.positions[0]].kind == "category"

    def shown(self, values: np.ndarray, k: int = 0) -> np.ndarray:
        """Encoded values of the kth input along, in the form for its axis."""
        if self._columns[self.positions[k]].kind == "datetime":
            return _as_datetimes(values, "us")
        return values

    def describe(self, axis: Axis, k: int = 0) -> None:
        column = self._columns[self.positions[k]]
        label(axis, f"{column.name} (UTC)" if column.zoned else column.name)
        if column.kind == "category":
            label_ticks(axis, column.labels)
        elif column.kind == "datetime":
            date_ticks(axis)

    def caption(self, ax: Axes) -> None:
        """Say where the other inputs are held."""
        names = [shortened(self._columns[d].name) for d in self.others]
        if names:
            values = (shortened(self._held(d)) for d in self.others)
            caption(ax, "at ", [f"{a} = {b}" for a, b in zip(names, values, strict=True)])

    def _held(self, d: int) -> str:
        column, value = self._columns[d], self.rows[0, d]
        if d in self._population or (column.kind == "category" and value < 0):
            return "a new one"
        if column.kind == "category":
            return str(column.labels[round(value)])
        if column.kind == "datetime":
            moment = np.datetime_as_string(_as_datetimes(value, "m"), "auto")
            return f"{moment} UTC" if column.zoned else str(moment)
        return f"{value:.15g}" if column.group else f"{value:.4g}"


def _count_ticks(gp: SparseGP, X: np.ndarray, d: int, dimensions: int) -> int:
    """A line has enough points to show any season, which too few would alias."""
    axis = gp.time_axes().get(d)
    if dimensions > 1 or axis is None or not axis.periods:
        return _POINTS[dimensions]
    needed = _POINTS_PER_PERIOD * np.ptp(X[:, d]) / min(axis.periods)
    return int(np.clip(needed, _POINTS[1], _MOST_POINTS))


def _as_datetimes(days: Any, unit: Any) -> Any:
    """Days since 1970, to the nearest unit."""
    ticks = np.round(days * (np.timedelta64(1, "D") / np.timedelta64(1, unit)))
    return ticks.astype(f"datetime64[{unit}]")


def position_of(name: str | int, names: Sequence[str], what: str) -> int:
    if str(name) in names:
        return names.index(str(name))
    if isinstance(name, int | np.integer) and 0 <= name < len(names):
        return int(name)
    raise ValueError(f"{name!r} is not an {what}. The {what}s are {list(names)}.")
