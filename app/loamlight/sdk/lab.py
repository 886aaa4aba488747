"""Convert the `lab` argument, a DataFrame or the path of a lab sheet, to lab data matched to the input spectra."""

import warnings
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from pydantic import ValidationError

from loamlight.calibration.predictor import Predictor
from loamlight.core.errors import LoamlightError
from loamlight.formats.axis import find_band_columns
from loamlight.formats.paths import PathArgument
from loamlight.formats.tabular.dataframe import extract_dataframe_columns, extract_dataframe_ids, is_dataframe
from loamlight.lab.cell_parsing import is_missing_value, is_numeric_cell
from loamlight.lab.column_overrides import ColumnAnswers, ColumnOverride, parse_column_answers
from loamlight.lab.headings import parse_column_header
from loamlight.lab.layout import build_lab_table, read_lab_table
from loamlight.lab.results import LabData
from loamlight.lab.table import LabTable
from loamlight.lab_checks.sheet import SampleSource, read_and_check_sheet
from loamlight.sdk.spectra import InputSpectra, format_id
from loamlight.soil.properties import PROPERTIES
from loamlight.spectra.samples import Sample, get_sample_id
from loamlight.tables.cells import Cell

if TYPE_CHECKING:
    import pandas

LabArgument: TypeAlias = "pandas.DataFrame | pandas.Series[Any] | PathArgument"

ColumnsArgument = Mapping[str, str | Mapping[str, Any]]

_ID_HEADING = "sample_id"


def get_lab_sheet_paths(lab: LabArgument) -> list[Path]:
    """Return a list with the sheet's path, or an empty list if `lab` is not a path."""
    return [Path(lab).expanduser()] if isinstance(lab, str | PathLike) else []


def load_lab_data(
    lab: LabArgument,
    spectra: InputSpectra,
    samples: list[Sample],
    predictor: Predictor,
    columns: ColumnsArgument,
    methods: Mapping[str, str],
) -> LabData:
    """Read `lab`, match it to `samples`, and check its values for plausibility against `predictor`.

    Issues a warning for each hint. Raises UnresolvedSheetError if a column is ambiguous or a cell is invalid.
    """
    answers = _parse_columns_argument(columns)
    if isinstance(lab, str | PathLike):
        table, overrides = _read_lab_file(lab, spectra, answers)
    else:
        table, overrides = _read_lab_dataframe(lab, spectra, answers)
    sample_source = SampleSource([get_sample_id(sample) for sample in samples], lambda _sample_ids: samples)
    sheet = read_and_check_sheet(table, sample_source, predictor, overrides, methods)
    sheet.mapping.require_resolved()
    for hint in sheet.mapping.hints:
        warnings.warn(hint, stacklevel=3)
    return sheet.lab_data


def _parse_columns_argument(columns: ColumnsArgument) -> ColumnAnswers:
    try:
        return {
            heading: answer if isinstance(answer, str) else ColumnOverride(**answer)
            for heading, answer in columns.items()
        }
    except (ValidationError, TypeError) as error:
        raise LoamlightError(f"`columns` contains an invalid override: {error}") from None


def _read_lab_file(
    path: PathArgument, spectra: InputSpectra, answers: ColumnAnswers
) -> tuple[LabTable, dict[str, ColumnOverride]]:
    if spectra.unlabeled_row_count is not None:
        raise LoamlightError("The array has no ids to match to the lab sheet. Pass them as `ids`.")
    table = read_lab_table(Path(path).expanduser().read_bytes())
    return table, parse_column_answers(table, answers)


def _read_lab_dataframe(
    lab: "pandas.DataFrame | pandas.Series[Any]", spectra: InputSpectra, answers: ColumnAnswers
) -> tuple[LabTable, dict[str, ColumnOverride]]:
    """Convert a DataFrame or Series to a lab table with an id column, ignoring any wavelength columns."""
    frame: object = lab if is_dataframe(lab) or not hasattr(lab, "to_frame") else lab.to_frame()
    if not is_dataframe(frame) or frame.empty:
        raise LoamlightError("`lab` must be a DataFrame with one row per sample, or the path of the lab's sheet.")
    band_indices = find_band_columns(frame.columns.tolist())
    columns = [
        (heading, cells) for heading, cells in extract_dataframe_columns(frame, band_indices) if heading != _ID_HEADING
    ]
    rows = zip(_resolve_row_ids(frame, spectra), *(cells for _, cells in columns), strict=True)
    table = build_lab_table([_ID_HEADING, *(heading for heading, _ in columns)], list(rows))
    overrides = {_ID_HEADING: ColumnOverride(use="id")}
    for heading, cells in columns:
        if default_override := _infer_default_override(heading, cells):
            overrides[heading] = default_override
    for heading, user_override in parse_column_answers(table, answers).items():
        base_override = overrides.get(heading, user_override)
        overrides[heading] = base_override.model_copy(update=user_override.model_dump(exclude_none=True))
    return table, overrides


def _infer_default_override(heading: str, cells: list[Cell]) -> ColumnOverride | None:
    """Apply the JSON API's rules: a standard name implies its standard unit, and other numeric columns are results."""
    if standard_property := PROPERTIES.get(heading):
        return ColumnOverride(property=heading, unit=standard_property.unit)
    is_numeric = all(is_numeric_cell(cell) or is_missing_value(cell) for cell in cells)
    return ColumnOverride(use="result") if is_numeric and not parse_column_header(heading).is_descriptive else None


def _resolve_row_ids(lab: "pandas.DataFrame", spectra: InputSpectra) -> list[str]:
    """Return the id of the spectrum that each row of `lab` belongs to.

    If `lab` has only row numbers, they are looked up both in the index and in the ids of `spectra`. Raises
    LoamlightError if neither lookup succeeds, or if the two give different results.
    """
    lab_ids = extract_dataframe_ids(lab)
    lab_labels = lab.index.tolist()
    if spectra.unlabeled_row_count is not None:
        return _match_rows_by_position([*map(format_id, lab_ids or lab_labels)], spectra.unlabeled_row_count)
    if lab_ids is not None:
        return [*map(format_id, lab_ids)]
    spectrum_ids = spectra.ids or ()
    candidate_matches = set()
    for spectrum_labels in filter(None, (spectra.row_labels, spectra.ids)):
        id_by_label = dict(zip(spectrum_labels, map(format_id, spectrum_ids), strict=True))
        # After `pandas.concat`, the same row number can belong to several samples.
        is_unambiguous = len(set(zip(spectrum_labels, spectrum_ids, strict=True))) == len(id_by_label)
        if is_unambiguous and all(label in id_by_label for label in lab_labels):
            candidate_matches.add(tuple(id_by_label[label] for label in lab_labels))
    if len(candidate_matches) != 1:
        raise LoamlightError(
            "`lab` has only row numbers, which do not identify each row's spectrum unambiguously. Add a `sample_id` "
            "column, or use the ids as a named index."
        )
    return list(candidate_matches.pop())


def _match_rows_by_position(lab_labels: list[str], spectrum_count: int) -> list[str]:
    """Return the array's row numbers as ids, after checking that `lab` has the same length and is not reordered."""
    zero_based_ids = [str(index) for index in range(spectrum_count)]
    one_based_ids = [str(index + 1) for index in range(spectrum_count)]
    if len(lab_labels) != spectrum_count:
        cause = f"it has {len(lab_labels)} rows"
    elif any(lab_labels != ids and set(lab_labels) == set(ids) for ids in (zero_based_ids, one_based_ids)):
        cause = "its row numbers are out of order"
    else:
        return zero_based_ids
    raise LoamlightError(
        f"The array's {spectrum_count} spectra have no ids, so `lab` must have one row per spectrum in the same order, "
        f"but {cause}. Pass `ids`."
    )
