"""The plots that the two papers use to compare models on one property."""

from collections.abc import Mapping

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.typing import ColorType
from sklearn.metrics import precision_recall_curve

from loamlight.core.arrays import BoolArray, Float64Array
from loamlight_training.reports.figures import create_subplot_grid, escape_mathtext, plot_observed_vs_predicted

_COLORMAP = colormaps["tab20"]
_MARKERS = "osD^v"
_CORRELATION_RAY_LENGTH = 1.15


def plot_density_scatters(
    predictions_by_model: Mapping[str, Float64Array], labels: Float64Array, *, is_skewed: bool
) -> Figure:
    """Plot observed against predicted values, with one panel per model."""
    figure, panel_axes = create_subplot_grid(
        len(predictions_by_model), width_inches=2.5, height_inches=2.5, max_column_count=6
    )
    for axes, (model_name, predictions) in zip(panel_axes, predictions_by_model.items(), strict=True):
        plot_observed_vs_predicted(axes, model_name, predictions, labels, is_skewed=is_skewed)
    return figure


def plot_error_diagnostics(
    predictions_by_model: Mapping[str, Float64Array], labels: Float64Array, threshold: float, unit: str
) -> Figure:
    """Plot a Taylor diagram, box plots of the errors, and precision–recall curves for labels above `threshold`."""
    figure, (taylor_axes, box_axes, curve_axes) = create_subplot_grid(
        3, width_inches=5.2, height_inches=5.2, max_column_count=3
    )
    _plot_taylor_diagram(taylor_axes, predictions_by_model, labels)
    _plot_error_boxes(box_axes, predictions_by_model, labels, unit)
    _plot_precision_recall_curves(curve_axes, predictions_by_model, labels > threshold)
    curve_axes.set_title(escape_mathtext(f"Detection of values above {threshold:.3g} {unit}"))
    return figure


def _plot_taylor_diagram(axes: Axes, predictions_by_model: Mapping[str, Float64Array], labels: Float64Array) -> None:
    """Plot each model at radius std(predictions) / std(labels) and angle arccos(correlation).

    A model's distance from the reference point (1, 0) is then its centred RMSE divided by std(labels).
    """
    _draw_taylor_grid(axes)
    for index, (model_name, predictions) in enumerate(predictions_by_model.items()):
        std_ratio = predictions.std() / labels.std()
        # The correlation is undefined for constant predictions.
        correlation = float(np.corrcoef(predictions, labels)[0, 1]) if std_ratio > 1e-9 else 0.0
        axes.plot(
            std_ratio * correlation,
            std_ratio * np.sqrt(max(0, 1 - correlation * correlation)),
            _MARKERS[index % len(_MARKERS)],
            color=_get_model_color(index),
            label=model_name,
        )
    axes.legend(fontsize=7, loc="upper right", ncols=2 if len(predictions_by_model) > 8 else 1)


def _draw_taylor_grid(axes: Axes) -> None:
    """Draw arcs of equal centred RMSE, the unit circle, rays of equal correlation and the reference point."""
    angles = np.linspace(0, np.pi, 100)
    for radius in (0.25, 0.5, 0.75, 1):
        axes.plot(1 + radius * np.cos(angles), radius * np.sin(angles), ":", color="0.7", linewidth=0.8)
    axes.plot(np.cos(angles), np.sin(angles), color="0.5", linewidth=0.8)
    for correlation in (0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99):
        end_x = _CORRELATION_RAY_LENGTH * correlation
        end_y = _CORRELATION_RAY_LENGTH * np.sqrt(1 - correlation * correlation)
        axes.plot([0, end_x], [0, end_y], color="0.85", linewidth=0.8)
        axes.annotate(f"r {correlation}", (end_x, end_y), fontsize=7, color="0.4")
    axes.plot(1, 0, "k*", markersize=12, clip_on=False)
    axes.set(
        xlim=(0, 1.6),
        ylim=(0, 1.6),
        aspect="equal",
        title="Taylor diagram",
        xlabel="Standard deviation ratio (predicted / observed)",
    )


def _plot_error_boxes(
    axes: Axes, predictions_by_model: Mapping[str, Float64Array], labels: Float64Array, unit: str
) -> None:
    errors = [predictions - labels for predictions in predictions_by_model.values()]
    axes.boxplot(errors, orientation="horizontal", showfliers=False)
    axes.axvline(0, color="0.4", linewidth=0.8)
    axes.set_yticks(range(1, len(errors) + 1), list(predictions_by_model), fontsize=6)
    axes.set(title="Errors, without outliers", xlabel=escape_mathtext(f"Predicted minus observed ({unit})"))
    axes.invert_yaxis()


def _plot_precision_recall_curves(
    axes: Axes, predictions_by_model: Mapping[str, Float64Array], is_positive: BoolArray
) -> None:
    axes.set(xlabel="Recall", ylabel="Precision")
    if not is_positive.any():
        return
    for index, predictions in enumerate(predictions_by_model.values()):
        precision, recall, _ = precision_recall_curve(is_positive, predictions)
        axes.plot(recall, precision, color=_get_model_color(index), linewidth=1)


def _get_model_color(model_index: int) -> ColorType:
    # tab20 alternates the dark and light shades of ten hues. Use all the dark shades first.
    return _COLORMAP((2 * model_index + model_index // 10) % 20)
