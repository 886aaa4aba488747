"""Rendering of a bundle's model card and its evaluation plot."""

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from loamlight.core.arrays import Float64Array
from loamlight.models.intervals import EstimateArray
from loamlight.models.manifest import PLOT_FILE, Manifest
from loamlight_training.reports.figures import create_subplot_grid, plot_observed_vs_predicted, render_png

# Each caution is an unsupported use, listed in the model card under "Do not use it for".
DEFAULT_CAUTIONS = [
    "Setting fertiliser rates, or any legal or carbon-credit report, without lab confirmation. A property graded "
    "screening only can rank samples and no more.",
    "Another instrument, lab or region, until it is calibrated there. Uncalibrated, it can be worse than the "
    "site's mean.",
    "Anything but sieved soil.",
]
SINGLE_LAB_CAUTION = (
    "Another lab's scans, even where the status is ok. No lab was held out in training, so the intervals and grades "
    "hold only for scans like the training rows."
)


def render_model_card(manifest: Manifest) -> str:
    """Render the model card as Markdown."""
    environment = Environment(
        loader=PackageLoader(__package__), undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
    environment.filters["escape_cell"] = _escape_table_cell
    environment.filters["format_percent"] = "{:.0%}".format
    return environment.get_template("card.md").render(
        manifest=manifest,
        test_metrics={name: spec.test for name, spec in manifest.properties.items() if spec.test},
        held_out_lab_metrics={name: spec.other_labs for name, spec in manifest.properties.items() if spec.other_labs},
        plot_file_name=PLOT_FILE,
    )


def render_evaluation_plot(manifest: Manifest, estimates: EstimateArray, labels: Float64Array) -> bytes:
    """Render a PNG of observed against predicted values, with one panel per property that has test metrics.

    `estimates` has shape (test rows, properties, 3), holding (value, lower, upper). `labels` has shape
    (test rows, properties), with NaN for a missing lab value.
    """
    panels = [(column, name, spec) for column, (name, spec) in enumerate(manifest.properties.items()) if spec.test]
    figure, panel_axes = create_subplot_grid(len(panels), width_inches=3.1, height_inches=3.1, max_column_count=4)
    for axes, (column, name, spec) in zip(panel_axes, panels, strict=True):
        has_label = ~np.isnan(labels[:, column])
        predictions = estimates[has_label, column, 0]
        title = f"{name} ({spec.unit})" if spec.unit else name
        plot_observed_vs_predicted(axes, title, predictions, labels[has_label, column], is_skewed=spec.skewed)
    return render_png(figure)


def _escape_table_cell(text: str) -> str:
    """Collapse whitespace and escape `|`, so that `text` stays within one Markdown table cell."""
    return " ".join(text.split()).replace("|", "\\|")
