"""Charts as SVG. Their text stays text, so the browser's fonts draw any class name."""

import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from firesmoke.boxes import Array

_STYLE = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


@dataclass
class Chart:
    title: str
    svg: bytes = b""


@contextmanager
def _axes(chart: Chart, x_label: str, y_label: str) -> Iterator[Axes]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure((4.2, 3.1))
        axes = figure.add_axes((0.15, 0.15, 0.81, 0.81), xlabel=x_label, ylabel=y_label)
        yield axes
        figure.savefig(file := io.BytesIO(), format="svg", metadata={"Date": None})
        chart.svg = file.getvalue()


def lines(
    title: str,
    series: Mapping[str, tuple[Sequence[float] | Array, Sequence[float] | Array]],
    x_label: str,
    y_label: str,
    mark: tuple[float, float] | None = None,
) -> Chart:
    """`mark` is the operating point."""
    with _axes(chart := Chart(title), x_label, y_label) as axes:
        drawn = [axes.plot(x, y, marker="." if len(x) < 30 else "")[0] for x, y in series.values()]
        names = list(series)
        if mark:
            drawn, names = [*drawn, *axes.plot(*mark, "ko", clip_on=False)], [*names, "at the threshold"]
        axes.legend(drawn, names)
        axes.set_ylim(bottom=0)
        axes.grid(alpha=0.25)
    return chart


def bars(title: str, groups: Sequence[str], series: Mapping[str, Sequence[float | None]], y_label: str) -> Chart:
    with _axes(chart := Chart(title), "", y_label) as axes:
        width, drawn = 0.8 / max(len(series), 1), []
        for index, values in enumerate(series.values()):
            drawn.append(
                axes.bar(np.arange(len(groups)) - 0.4 + (index + 0.5) * width, [v or 0 for v in values], width)
            )
            axes.bar_label(drawn[-1], ["n/a" if value is None else f"{value:.2f}" for value in values], fontsize=7)
        axes.set_xticks(range(len(groups)), groups)
        axes.legend(drawn, list(series), ncols=3, loc="upper center")
        axes.set_ylim(0, max(axes.get_ylim()[1] * 1.2, 0.01))
    return chart
