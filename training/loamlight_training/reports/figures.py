"""Plotting functions shared by the model card and the reports."""

import base64
import io
import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from loamlight.core.arrays import Float64Array
from loamlight.soil.fitted_scale import from_fitted_scale, to_fitted_scale


def create_subplot_grid(
    panel_count: int, width_inches: float, height_inches: float, max_column_count: int
) -> tuple[Figure, list[Axes]]:
    """Create a figure with `panel_count` panels in row-major order, each `width_inches` by `height_inches`."""
    column_count = min(panel_count, max_column_count)
    row_count = math.ceil(panel_count / column_count)
    figure = Figure((width_inches * column_count, height_inches * row_count), dpi=80)
    # The margins are fixed, because automatic layout takes longer than the drawing itself.
    grid = figure.add_gridspec(
        row_count,
        column_count,
        left=0.7 / width_inches / column_count,
        right=0.985,
        bottom=0.55 / height_inches / row_count,
        top=1 - 0.35 / height_inches / row_count,
        wspace=0.8 / width_inches,
        hspace=1.15 / height_inches,
    )
    return figure, [figure.add_subplot(grid[index]) for index in range(panel_count)]


def render_png(figure: Figure) -> bytes:
    """Render `figure` as a PNG, without Matplotlib's version in the metadata."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", metadata={"Software": None})
    return buffer.getvalue()


def escape_mathtext(text: str) -> str:
    """Escape dollar signs, which Matplotlib would parse as math delimiters in a label."""
    return text.replace("$", r"\$")


def to_data_url(figure: Figure) -> str:
    """Render `figure` as a base64 PNG data URL, for embedding in HTML."""
    return f"data:image/png;base64,{base64.b64encode(render_png(figure)).decode()}"


def plot_observed_vs_predicted(
    axes: Axes, title: str, predictions: Float64Array, labels: Float64Array, *, is_skewed: bool
) -> None:
    """Plot `labels` against `predictions` as a 2-D histogram with a 1:1 line, on square-root axes if `is_skewed`.

    A histogram replaces a scatter plot because a bundle must not contain any of the library's individual rows.
    """
    scaled_predictions, scaled_labels = to_fitted_scale([predictions, labels], is_skewed)
    axis_min = min(scaled_labels.min(), np.percentile(scaled_predictions, 1))
    axis_max = max(scaled_labels.max(), np.percentile(scaled_predictions, 99))
    counts, _, _ = np.histogram2d(
        scaled_labels, scaled_predictions.clip(axis_min, axis_max), bins=32, range=[(axis_min, axis_max)] * 2
    )
    # Empty bins become NaN, which is drawn transparent.
    log_counts = np.log(np.where(counts, counts, np.nan))
    axes.imshow(log_counts, origin="lower", extent=(axis_min, axis_max, axis_min, axis_max), vmin=0)
    axes.axline((axis_min, axis_min), slope=1, color="0.4", linewidth=0.8)
    x_label = "Predicted, square-root axes" if is_skewed else "Predicted"
    axes.set(title=escape_mathtext(title), xlabel=x_label, ylabel="Observed")
    axes.locator_params(nbins=4)
    if is_skewed:
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(lambda tick_value, _: f"{from_fitted_scale(tick_value, True):g}")
