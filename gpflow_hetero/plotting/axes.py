"""What the plots share. Users' text must stay text, so none of it is parsed as mathematics."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

DATA_COLOUR = "0.25"


def new_axes(count: int = 1, size: tuple[float, float] = (6.4, 4.0), **options: Any) -> Any:
    # pyplot picks a backend, which those who bring their own axes may not want.
    from matplotlib import pyplot

    figure = pyplot.figure(figsize=size, layout="constrained")
    return figure.subplots(count, squeeze=False, **options)[:, 0]


def axes_or_new(ax: Axes | None) -> Axes:
    return new_axes()[0] if ax is None else ax


def panels_or_new(axes: Sequence[Axes] | None, count: int, what: str, height: float) -> Any:
    panels = new_axes(count, (7, 0.5 + height * count)) if axes is None else np.ravel(axes)  # type: ignore[arg-type]
    if len(panels) != count:
        raise ValueError(f"There are {count} {what}, but {len(panels)} axes.")
    return panels


def label(axis: Axis, text: object) -> None:
    axis.set_label_text(str(text), parse_math=False)


def label_ticks(axis: Axis, labels: Sequence[object], **style: Any) -> None:
    axis.set_ticks(range(len(labels)), list(map(str, labels)), parse_math=False, **style)


def date_ticks(axis: Axis) -> None:
    locator = AutoDateLocator()
    axis.set_major_locator(locator)
    axis.set_major_formatter(ConciseDateFormatter(locator))


def legend(ax: Axes, handles: Sequence[Any], labels: Iterable[object], **style: Any) -> None:
    # Labels go in afterwards, as Matplotlib drops those that start with an underscore.
    made = ax.legend(handles, ["-"] * len(handles), fontsize="small", **style)
    for text, own in zip(made.get_texts(), labels, strict=True):
        text.set(text=str(own), parse_math=False)
