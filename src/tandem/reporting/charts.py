"""Renders charts as SVG data URLs. User text never enters one: the page has titles and legends."""

import base64
import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from tandem.reporting.statistics import IntervalEstimate, MeanCurve

COLOURS = [
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00"),
    *("#56b4e9", "#000000", "#882255", "#999933", "#888888"),
]
DEFAULT_SIZE_INCHES, SMALL_SIZE_INCHES = (5.6, 3.4), (3.7, 2.3)
MIN_SOLVE_SECONDS = 1e-3
"""Shorter times are plotted at this value, because the axis may be logarithmic."""
STYLE = {
    "backend": "svg",
    "svg.fonttype": "none",
    "svg.hashsalt": "tandem",
    "font.family": "sans-serif",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8e8e8",
}


def plot_curves(
    curves: Mapping[str, MeanCurve], x_label: str, size: tuple[float, float] = DEFAULT_SIZE_INCHES
) -> str:
    """Plot `curves`, keyed by colour, in a chart of `size` inches, and return its data URL."""
    with _open_axes(x_label, size) as axes:
        for colour, curve in curves.items():
            marker = "o" if len(curve.x) == 1 else ""
            axes.plot(curve.x, curve.mean, color=colour, lw=1, ls=":", marker=marker)
            complete_mean = np.where(curve.is_complete, curve.mean, np.nan)
            axes.plot(curve.x, complete_mean, color=colour, lw=1.6)
            band = curve.low, curve.high, curve.is_complete.tolist()
            axes.fill_between(curve.x, *band, color=colour, alpha=0.15, lw=0)
        axes.set_xlim(left=0)
        axes.xaxis.set_major_formatter(EngFormatter(sep="") if x_label == "steps" else "{x:g}")
        return _encode_data_url(axes)


def plot_intervals(estimates: Mapping[str, IntervalEstimate], x_label: str) -> str:
    """Plot one row for each of `estimates`, keyed by colour, and return the chart's data URL."""
    with _open_axes(x_label, (DEFAULT_SIZE_INCHES[0], 0.9 + 0.25 * len(estimates))) as axes:
        for row, (colour, (value, low, high)) in enumerate(estimates.items()):
            axes.plot(
                [low, high], [row, row], color=colour, lw=9, alpha=0.35, solid_capstyle="butt"
            )
            axes.plot(value, row, "o", color=colour)
        axes.set(yticks=[], ylim=(len(estimates) - 0.4, -0.6))
        axes.spines.left.set_visible(False)
        return _encode_data_url(axes)


def plot_solved_counts(solve_seconds: Mapping[str, Sequence[float]], instance_count: int) -> str:
    """Plot the number of instances solved within each time, and return the chart's data URL.

    Args:
        solve_seconds: For each colour, the time of each instance that its rule solved.
        instance_count: The number of instances attempted.
    """
    all_seconds = np.maximum(np.hstack([[], *solve_seconds.values()]), MIN_SOLVE_SECONDS)
    start, end = (
        (0.8 * all_seconds.min(), 1.25 * all_seconds.max()) if len(all_seconds) else (1, 10)
    )
    with _open_axes("seconds for an instance", DEFAULT_SIZE_INCHES) as axes:
        for colour, seconds in solve_seconds.items():
            counts = [*range(len(seconds) + 1), len(seconds)]
            times = [start, *np.sort(np.maximum(seconds, MIN_SOLVE_SECONDS)), end]
            axes.step(times, counts, where="post", color=colour, lw=1.6)
        axes.set(xscale="log" if end > 30 * start else "linear", ylim=(0, 1.04 * instance_count))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.locator_params("y", integer=True)
        return _encode_data_url(axes)


@contextmanager
def _open_axes(x_label: str, size: tuple[float, float]) -> Iterator[Axes]:
    """Yield new axes, with the user's Matplotlib configuration replaced by `STYLE`."""
    with mpl.rc_context(mpl.rcParamsDefault | STYLE):  # type: ignore[arg-type]
        axes = (figure := Figure(size)).subplots()
        figure.subplots_adjust(0.7 / size[0], 0.5 / size[1], 0.97, 0.97)
        axes.set_xlabel(x_label)
        yield axes


def _encode_data_url(axes: Axes) -> str:
    figure = axes.get_figure(root=True)
    assert figure is not None
    figure.savefig(buffer := io.BytesIO(), format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(buffer.getvalue()).decode()}"
