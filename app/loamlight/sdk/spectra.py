"""Convert the `spectra` argument, which is a DataFrame, an array or file paths, to scans."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from loamlight.core.arrays import Float32Array, to_float32_array
from loamlight.core.errors import LoamlightError
from loamlight.core.limits import NO_LIMITS
from loamlight.core.messages import create_message
from loamlight.formats.batch_reader import ScanFileReader
from loamlight.formats.grouping import ReplicateGrouping, group_into_samples
from loamlight.formats.paths import PathArgument, find_input_files
from loamlight.formats.tabular.dataframe import extract_dataframe_ids, is_dataframe, read_dataframe_spectra
from loamlight.formats.tabular.options import DEFAULT_TABLE_OPTIONS, TableOptions
from loamlight.models.model import Model
from loamlight.spectra.grid import GRID_BY_BAND_COUNT, BandOrder, Grid, get_band_order
from loamlight.spectra.samples import Sample, assign_instrument
from loamlight.spectra.scan import AxisUnit, Quantity, Scan, TableLayoutName, validate_quantity
from loamlight.tables.cells import get_cell_text

if TYPE_CHECKING:
    import pandas

SpectraArgument: TypeAlias = "pandas.DataFrame | ArrayLike | PathArgument | Iterable[PathArgument] | Files"


class Files:
    """Input paths, with options for parsing the tabular files among them. Omitted options are detected per file.

    >>> loamlight.predict(loamlight.Files("examples/scans", encoding="cp1251"), group_by="name")
    <Results of default: ...>

    Args:
        paths: Files, directories, ZIP archives or wildcard patterns.
        layout: The table layout, such as `row-a-sample`.
        axis: The unit of the spectral axis.
        id_heading: The heading of the column that holds the sample ids.
        encoding: The text encoding.
    """

    def __init__(
        self,
        *paths: PathArgument,
        layout: TableLayoutName | None = None,
        axis: AxisUnit | None = None,
        id_heading: str | None = None,
        encoding: str | None = None,
    ) -> None:
        self._paths = paths
        self._table_options = TableOptions(layout, axis, id_heading, encoding)


@dataclass
class InputSpectra:
    """The scans of a `spectra` argument, with the labels needed to match them to lab rows and to index results."""

    scans: Iterable[Scan]
    ids: list[Any] | None = None
    """The caller's ids with their original types, or None for files."""
    row_labels: list[Any] | None = None
    """The index of a DataFrame, or None for other inputs."""
    unlabeled_row_count: int | None = None
    """The row count of an array that was passed without `ids`, or None for other inputs."""

    def group_into_samples(self, group_by: str | None, model: Model, instrument: str | None = None) -> Iterable[Sample]:
        """Group replicate scans into samples and assign `instrument` to them. `scans` can be consumed only once."""
        samples = group_into_samples(self.scans, ReplicateGrouping.parse(group_by, None), model.grid_requirements)
        return assign_instrument(samples, instrument)


def format_id(label: Any) -> str:
    """Convert an index label to a sample id. The levels of a MultiIndex label are joined by " / "."""
    return " / ".join(map(get_cell_text, label)) if isinstance(label, tuple) else get_cell_text(label)


def read_input_spectra(
    spectra: SpectraArgument,
    wavelengths: ArrayLike | None,
    ids: Iterable[Any] | None,
    quantity: Quantity | None,
    splices_nm: Iterable[float] | None,
    excluded_paths: Sequence[Path] = (),
) -> InputSpectra:
    """Convert the arguments that `predict` documents to scans. Files are read lazily.

    `excluded_paths` are files to skip, such as a lab sheet in the same directory as the scans.
    """
    quantity = validate_quantity(quantity)
    source: Any = spectra
    table_options = DEFAULT_TABLE_OPTIONS
    if isinstance(spectra, Files):
        source = spectra._paths
        table_options = spectra._table_options
    elif isinstance(spectra, str | PathLike):
        source = [spectra]
    elif isinstance(spectra, Iterator):
        source = list(spectra)
    if not isinstance(source, Collection) or getattr(source, "ndim", 1) == 0 or not len(source):
        raise LoamlightError("There are no spectra. Pass a DataFrame, an array, or the paths of files.")
    if is_dataframe(source):
        input_spectra = _read_dataframe(source, wavelengths, ids)
    elif isinstance(next(iter(source)), str | PathLike):
        if wavelengths is not None or ids is not None:
            raise LoamlightError("Files contain their own wavelengths and ids. Omit `wavelengths` and `ids`.")
        files = find_input_files([str(Path(path).expanduser()) for path in source], excluded_paths)
        input_spectra = InputSpectra(ScanFileReader(NO_LIMITS, None, table_options).iter_scans(files))
    elif hasattr(source, "to_frame"):
        # A pandas Series is a single spectrum.
        input_spectra = _read_dataframe(source.to_frame().T.infer_objects(), wavelengths, ids)
    else:
        input_spectra = _read_array(source, wavelengths, ids)
    default_splices_nm = None if splices_nm is None else tuple(splices_nm)
    input_spectra.scans = _apply_scan_defaults(input_spectra.scans, quantity, default_splices_nm)
    return input_spectra


def _apply_scan_defaults(
    scans: Iterable[Scan], quantity: Quantity | None, splices_nm: tuple[float, ...] | None
) -> Iterator[Scan]:
    for scan in scans:
        scan.apply_defaults(quantity, splices_nm)
        yield scan


def _read_dataframe(
    frame: "pandas.DataFrame", wavelengths: ArrayLike | None, ids: Iterable[Any] | None
) -> InputSpectra:
    row_labels = frame.index.tolist()
    labels = (extract_dataframe_ids(frame) or row_labels) if ids is None else _validate_ids(ids, len(frame))
    # The default column labels 0, 1, 2, ... are not wavelengths.
    if wavelengths is not None or np.array_equal(frame.columns, range(frame.shape[1])):
        return replace(_read_array(frame, wavelengths, labels), row_labels=row_labels)
    table = read_dataframe_spectra(frame)
    scans = _create_scans(table.grid, table.values, labels)
    for row_index, scan in enumerate(scans):
        metadata = {
            heading: text for heading, cells in table.metadata_columns if (text := get_cell_text(cells[row_index]))
        }
        scan.metadata = metadata or None
        scan.error = create_message("unreadable", table.errors[row_index]) if row_index in table.errors else None
    return InputSpectra(scans, labels, row_labels)


def _read_array(array: Any, wavelengths: ArrayLike | None, ids: Iterable[Any] | None) -> InputSpectra:
    """Convert an array of shape (spectra, bands) or (bands,) to scans. Masked values become NaN."""
    try:
        values = np.atleast_2d(to_float32_array(np.ma.asarray(array, dtype=float).filled(np.nan)))
    except (TypeError, ValueError) as error:
        raise LoamlightError(f"The spectra must be numbers, with one row per spectrum: {error}") from None
    if values.ndim != 2:
        raise LoamlightError(
            f"The array's shape is {values.shape}. It must have one row per spectrum and one column per band."
        )
    spectrum_count, band_count = values.shape
    if wavelengths is not None:
        band_order = _parse_wavelengths(wavelengths, band_count)
        grid = band_order.grid
        values = band_order.reorder_values(values)
    elif band_count in GRID_BY_BAND_COUNT:
        grid = GRID_BY_BAND_COUNT[band_count]
    else:
        raise LoamlightError(
            f"Each spectrum has {band_count} values. Give `wavelengths`, which is optional only for 2151 or 4200."
        )
    labels = list(range(spectrum_count)) if ids is None else _validate_ids(ids, spectrum_count)
    scans = _create_scans(grid, values, labels)
    return InputSpectra(scans, labels, unlabeled_row_count=spectrum_count if ids is None else None)


def _parse_wavelengths(wavelengths: ArrayLike, band_count: int) -> BandOrder:
    try:
        wavelengths_nm = np.asarray(wavelengths, dtype=float)
    except (TypeError, ValueError) as error:
        raise LoamlightError(f"`wavelengths` must be numbers, in nm: {error}") from None
    if wavelengths_nm.shape != (band_count,):
        raise LoamlightError(
            f"Each row has {band_count} values, for {wavelengths_nm.size} wavelengths. Each row must be one spectrum."
        )
    if band_count < 2 or not (np.isfinite(wavelengths_nm) & (wavelengths_nm > 0)).all():
        raise LoamlightError("`wavelengths` must be at least two numbers above 0, in nm.")
    return get_band_order(wavelengths_nm)


def _validate_ids(ids: Iterable[Any], spectrum_count: int) -> list[Any]:
    """Return `ids` as a list with one id per spectrum. A string is a single id."""
    labels = [ids] if isinstance(ids, str) else list(ids)
    if len(labels) != spectrum_count:
        raise LoamlightError(f"There are {len(labels)} `ids` for {spectrum_count} spectra.")
    return labels


def _create_scans(grid: Grid, spectra: Iterable[Float32Array], labels: list[Any]) -> list[Scan]:
    return [
        Scan(format_id(label) or f"row {row_index}", grid, spectrum)
        for row_index, (label, spectrum) in enumerate(zip(labels, spectra, strict=True))
    ]
