"""Reading a pandas DataFrame as a table of spectra. pandas is optional, so it is not imported at run time."""

import sys
from collections.abc import Collection
from typing import TYPE_CHECKING

import numpy as np
from typing_extensions import TypeIs

from loamlight.core.arrays import to_float32_array
from loamlight.core.errors import LoamlightError
from loamlight.formats.axis import convert_to_wavelength_grid, find_band_columns, infer_axis_unit
from loamlight.formats.tabular.spectra_table import SpectraTable
from loamlight.tables.cells import Cell, find_id_column, get_cell_text
from loamlight.tables.numbers import parse_band_values

if TYPE_CHECKING:
    import pandas


def is_dataframe(value: object) -> TypeIs["pandas.DataFrame"]:
    """Return whether `value` is a DataFrame, without importing pandas."""
    return "pandas" in sys.modules and isinstance(value, sys.modules["pandas"].DataFrame)


def extract_dataframe_columns(
    frame: "pandas.DataFrame", excluded_columns: Collection[int]
) -> list[tuple[str, list[Cell]]]:
    """Return the name and cells of each column whose index is not in `excluded_columns`. Missing values are None."""
    columns = [column for column in range(frame.shape[1]) if column not in excluded_columns]
    subset = frame.iloc[:, columns].astype(object)
    return [(get_cell_text(name), cells.tolist()) for name, cells in subset.where(subset.notna(), None).items()]


def extract_dataframe_ids(frame: "pandas.DataFrame") -> list[Cell] | None:
    """Return the ids from the index, or else from a column such as `sample_id`, or else None.

    An unnamed integer index holds row numbers and is ignored.
    """
    if any(name is not None for name in frame.index.names) or frame.index.dtype.kind not in "iu":
        return frame.index.tolist()
    id_column = find_id_column([*map(get_cell_text, frame.columns)])
    if id_column is None:
        return None
    [(_, ids)] = extract_dataframe_columns(frame.iloc[:, [id_column]], ())
    return ids


def read_dataframe_spectra(frame: "pandas.DataFrame") -> SpectraTable:
    """Read one spectrum per row. Raises `LoamlightError` if the column names contain no spectral axis."""
    band_columns = find_band_columns(frame.columns.tolist())
    if not band_columns:
        is_transposed = bool(find_band_columns(frame.index.tolist()))
        remedy = "Transpose it, with .T." if is_transposed else "Name the columns, or give `wavelengths`."
        raise LoamlightError(
            f"The DataFrame needs one row per spectrum, and wavelengths in nm as its columns. {remedy}"
        )
    band_frame = frame.iloc[:, list(band_columns)]
    errors = {}
    if all(dtype.kind in "fiu" for dtype in band_frame.dtypes):
        values = to_float32_array(band_frame.to_numpy(float, na_value=np.nan))
    else:
        values = np.empty(band_frame.shape, np.float32)
        cells = band_frame.to_numpy(object, na_value="")
        for row in range(len(values)):
            values[row], invalid_indices = parse_band_values(cells[row].tolist())
            if invalid_indices:
                text = get_cell_text(cells[row, invalid_indices[0]])
                column_name = band_frame.columns[invalid_indices[0]]
                errors[row] = f"Column {column_name} holds {text[:40]!r}, which is not a number. Correct it."
    locations = [f"row {label}" for label in frame.index]
    axis_values = [*band_columns.values()]
    grid, values = convert_to_wavelength_grid(axis_values, values, infer_axis_unit(axis_values, ""))
    return SpectraTable(grid, values, extract_dataframe_columns(frame, band_columns), locations, errors)
