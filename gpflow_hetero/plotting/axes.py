"""What the plots share. Users' text must stay text, so none of it is parsed as mathematics."""

import math
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps, rcParams
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from ..tables.columns import shortened

DATA_COLOUR = "0.25"

_OURS = "gpflow_hetero"
_PANELS_IN_A_COLUMN = 5
_LINE_OF_LABEL, _SMALLEST_FONT = 30, 6.0
# The height of a line of text and the width of a letter, as shares of the font's size.
_LINE, _LETTER = 1.4, 0.62


def _new_axes(size: tuple[float, float], rows: int = 1, columns: int = 1) -> Any:
    # pyplot picks a backend, which those who bring their own axes may not want.
    from matplotlib import pyplot

    figure = pyplot.figure(figsize=size, layout="constrained", gid=_OURS)
    return figure.subplots(rows, columns, squeeze=False).ravel()


def axes_or_new(ax: Axes | None, size: tuple[float, float] = (6.4, 4.0)) -> Axes:
    return _new_axes(size)[0] if ax is None else ax


def panels_or_new(
    axes: Sequence[Axes] | None, count: int, what: str, height: float, stacked: bool = True
) -> Any:
    """:param stacked: whether they share their x axis. Otherwise many are laid out in a grid."""
    if axes is not None:
        if np.size(axes) != count:  # type: ignore[arg-type]
            raise ValueError(f"There are {count} {what}, but {np.size(axes)} axes.")  # type: ignore[arg-type]
        return np.ravel(axes)  # type: ignore[arg-type]
    columns = 1 if stacked else math.ceil(math.sqrt(count / _PANELS_IN_A_COLUMN))
    rows = math.ceil(count / columns)
    panels = _new_axes((1 + 6 * columns, 0.5 + height * rows), rows, columns)
    for spare in panels[count:]:
        spare.remove()
    return panels[:count]


def distinct_colours(count: int) -> list[Any]:
    if count > 60:
        return list(colormaps["turbo"](np.linspace(0, 1, count)))
    names = ["tab10"] if count <= 10 else ["tab20", "tab20b", "tab20c"]
    return [colour for name in names for colour in colormaps[name](range(20))][:count]


def label(axis: Axis, text: object) -> None:
    text = shortened(str(text), 2 * _LINE_OF_LABEL)
    if axis is axis.axes.yaxis and len(text) > _LINE_OF_LABEL:
        text = textwrap.fill(text, _LINE_OF_LABEL + 2)
    axis.set_label_text(text, parse_math=False)


def label_ticks(axis: Axis, labels: Sequence[object]) -> None:
    """Labels that would touch are turned upright, then made smaller, and last thinned out."""
    texts, is_x = [shortened(str(each)) for each in labels], axis is axis.axes.xaxis
    room, size = _points(axis.axes)[0 if is_x else 1] / len(texts), rcParams["font.size"]
    upright = is_x and _LETTER * size * (1 + max(map(len, texts))) > room
    if upright or not is_x:
        size = np.clip(room / _LINE, _SMALLEST_FONT, size)
    step = math.ceil(size / room)
    _enlarge(axis.axes, 0.0, upright * _LETTER * size * max(map(len, texts)))
    axis.set_ticks(
        range(0, len(texts), step),
        texts[::step],
        parse_math=False,
        fontsize=size,
        rotation=90 * upright,
    )


def date_ticks(axis: Axis) -> None:
    locator = AutoDateLocator()
    axis.set_major_locator(locator)
    axis.set_major_formatter(ConciseDateFormatter(locator))


def caption(ax: Axes, start: str, items: Sequence[str]) -> None:
    """A line above the axes, with as many of the items as fit."""
    room = _points(ax)[0] / (_LETTER * rcParams["font.size"]) - len(" and 99 more")
    shown = list(items)
    while len(shown) > 1 and len(start + ", ".join(shown)) > room:
        shown.pop()
    more = f" and {len(items) - len(shown)} more" if len(shown) < len(items) else ""
    ax.set_title(start + ", ".join(shown) + more, fontsize="small", loc="right", parse_math=False)


def legend(ax: Axes, handles: Sequence[Any], labels: Iterable[object], **style: Any) -> None:
    # Labels go in afterwards, as Matplotlib drops those that start with an underscore.
    made = ax.legend(handles, ["-"] * len(handles), **{"fontsize": "small", **style})
    for text, own in zip(made.get_texts(), labels, strict=True):
        text.set(text=str(own), parse_math=False)
    made.get_title().set_parse_math(False)


def side_legend(
    ax: Axes, handles: Sequence[Any], labels: Iterable[object], title: str = ""
) -> None:
    """To the right of the axes, and no taller than they are."""
    height = _points(ax)[1]
    largest = 0.83 * rcParams["font.size"]
    size = np.clip(height / (_LINE * len(handles)), _SMALLEST_FONT + 1, largest)
    columns = math.ceil(len(handles) / max(round(height / (_LINE * size)), 1))
    texts = [shortened(str(each)) for each in labels]
    _enlarge(ax, (columns > 1) * columns * _LETTER * size * max(map(len, texts)), 0.0)
    legend(
        ax,
        handles,
        texts,
        loc="center left",
        bbox_to_anchor=(1, 0.5),
        frameon=False,
        title=title,
        fontsize=size,
        ncols=columns,
        labelspacing=0.3,
        columnspacing=1.0,
    )


def _enlarge(ax: Axes, width: float, height: float) -> None:
    """Give a figure that we made the points that one panel's labels would take from its axes."""
    figure: Any = ax.figure
    if figure.get_gid() == _OURS:
        rows, columns = ax.get_gridspec().get_geometry()  # type: ignore[union-attr]
        extra = np.array([width / rows**0.5, height / columns]) / 72
        figure.set_size_inches(figure.get_size_inches() + extra)


def _points(ax: Axes) -> np.ndarray:
    """The width and the height of the axes."""
    return np.array(ax.bbox.size) * 72 / ax.figure.dpi
