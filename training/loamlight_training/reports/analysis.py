"""The report of the `analyze` command: `analysis.html` and `sensitive-bands.csv`."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from loamlight.core.arrays import Float64Array
from loamlight_training.comparison.moisture import EpoEffect
from loamlight_training.comparison.sensitivity import DERIVATIVE_ORDERS, select_sensitive_bands
from loamlight_training.data.library import SpectralLibrary
from loamlight_training.reports.figures import create_subplot_grid, escape_mathtext, to_data_url
from loamlight_training.reports.html import write_csv, write_html_report

_MAX_PLOTTED_PAIR_COUNT = 20


class SensitiveBand(NamedTuple):
    """A band that correlates strongly with a property: Pearson's `r` at the derivative `order` that maximises |r|."""

    property: str
    rank: int
    wavelength_nm: float
    order: float
    r: float


def write_analysis_report(
    output_directory: Path, title: str, analyses: list[tuple[SpectralLibrary, Float64Array, EpoEffect | None]]
) -> list[SensitiveBand]:
    """Write `analysis.html` and `sensitive-bands.csv`, and return every property's sensitive bands.

    Each analysis is a library, its correlations of shape (orders, bands, properties), and the effect of EPO if there
    are moisture pairs.
    """
    all_sensitive_bands = []
    library_sections = []
    for library, correlations, epo_effect in analyses:
        wavelengths_nm = library.grid.wavelengths_nm
        property_sections = []
        for column, (name, spec) in enumerate(library.properties.items()):
            property_correlations = correlations[..., column]
            sensitive_bands = _list_sensitive_bands(name, wavelengths_nm, property_correlations)
            all_sensitive_bands += sensitive_bands
            property_sections.append(
                _build_property_section(spec.label, wavelengths_nm, property_correlations, sensitive_bands)
            )
        moisture_section = _build_moisture_section(library, epo_effect) if epo_effect else None
        library_sections.append((property_sections, moisture_section))
    write_html_report(
        output_directory / "analysis.html", "analysis.html", title=title, library_sections=library_sections
    )
    write_csv(output_directory / "sensitive-bands.csv", [band._asdict() for band in all_sensitive_bands])
    return all_sensitive_bands


def _list_sensitive_bands(
    property_name: str, wavelengths_nm: Float64Array, correlations: Float64Array
) -> list[SensitiveBand]:
    order_indices, band_indices = select_sensitive_bands(correlations)
    return [
        SensitiveBand(
            property=property_name,
            rank=rank,
            wavelength_nm=float(wavelengths_nm[band_index]),
            order=float(DERIVATIVE_ORDERS[order_index]),
            r=float(correlations[order_index, band_index]),
        )
        for rank, (order_index, band_index) in enumerate(zip(order_indices, band_indices, strict=True), start=1)
    ]


def _build_property_section(
    label: str, wavelengths_nm: Float64Array, correlations: Float64Array, sensitive_bands: list[SensitiveBand]
) -> dict[str, Any]:
    """Return the template context for one property: its correlation plots and its table of sensitive bands."""
    return {
        "label": label,
        "plot_url": to_data_url(_plot_correlations_by_order(wavelengths_nm, correlations, sensitive_bands)),
        "wavelength_headers": [f"{band.wavelength_nm:g}" for band in sensitive_bands],
        "orders": [band.order for band in sensitive_bands],
        "correlations": [band.r for band in sensitive_bands],
    }


def _build_moisture_section(library: SpectralLibrary, effect: EpoEffect) -> dict[str, Any]:
    """Return the template context for the effect of EPO: two plots and one table row per property."""
    table_rows = []
    for column, (name, spec) in enumerate(library.properties.items()):
        max_correlations = [np.abs(correlations).max() for correlations in effect.correlations[..., column]]
        table_rows.append(
            [f"{name} ({spec.unit})", *max_correlations, *effect.relative_drift[:, column], *effect.rmse[:, column]]
        )
    return {
        "component_count": effect.component_count,
        "spectra_plot_url": to_data_url(_plot_moisture_pairs(library.grid.wavelengths_nm, effect)),
        "correlation_plot_url": to_data_url(_plot_epo_correlations(library, effect)),
        "table_rows": table_rows,
    }


def _plot_correlations_by_order(
    wavelengths_nm: Float64Array, correlations: Float64Array, sensitive_bands: list[SensitiveBand]
) -> Figure:
    """Plot a heat map of r with the sensitive bands marked, and a bar chart of the largest |r| at each order."""
    figure, (heatmap_axes, bar_axes) = create_subplot_grid(2, width_inches=7.5, height_inches=3.2, max_column_count=2)
    heatmap = heatmap_axes.pcolormesh(wavelengths_nm, DERIVATIVE_ORDERS, correlations, cmap="RdBu_r", vmin=-1, vmax=1)
    figure.colorbar(heatmap, label="r")
    heatmap_axes.plot([band.wavelength_nm for band in sensitive_bands], [band.order for band in sensitive_bands], "k.")
    heatmap_axes.set(xlabel="Wavelength (nm)", ylabel="Order", title="Correlation by band and order")
    bar_axes.bar(DERIVATIVE_ORDERS, np.abs(correlations).max(axis=1), width=0.15)
    bar_axes.set(xlabel="Order", ylim=(0, 1), title="Largest |r|")
    return figure


def _plot_moisture_pairs(wavelengths_nm: Float64Array, effect: EpoEffect) -> Figure:
    """Plot a subset of the moist and dry spectra, before and after EPO."""
    figure, stage_axes = create_subplot_grid(2, width_inches=7.5, height_inches=3.5, max_column_count=2)
    pair_count = effect.moist_absorbance.shape[1]
    stride = pair_count // _MAX_PLOTTED_PAIR_COUNT + 1
    series = (("moist", "tab:blue", effect.moist_absorbance), ("dry", "tab:brown", effect.dry_absorbance))
    for stage, (axes, title) in enumerate(zip(stage_axes, ("Before EPO", "After EPO"), strict=True)):
        for label, color, absorbance in series:
            lines = axes.plot(wavelengths_nm, absorbance[stage, ::stride].T, color=color, linewidth=0.6)
            lines[0].set_label(label)
        axes.set(title=title, xlabel="Wavelength (nm)", ylabel="Absorbance")
        axes.legend()
    return figure


def _plot_epo_correlations(library: SpectralLibrary, effect: EpoEffect) -> Figure:
    """Plot each property's correlation with absorbance (derivative order 0) by band, before and after EPO."""
    wavelengths_nm = library.grid.wavelengths_nm
    figure, panel_axes = create_subplot_grid(
        len(library.properties), width_inches=3.75, height_inches=2.6, max_column_count=4
    )
    for column, (axes, name) in enumerate(zip(panel_axes, library.properties, strict=True)):
        correlations_before, correlations_after = effect.correlations[:, 0, :, column]
        axes.plot(wavelengths_nm, correlations_before, "0.6", wavelengths_nm, correlations_after, "tab:blue")
        axes.set(title=escape_mathtext(name), ylim=(-1, 1))
    return figure
