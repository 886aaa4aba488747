"""Reading a lab sheet and checking its values against the spectra of its samples."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass

from loamlight.calibration.duplicate_ids import merge_duplicate_ids
from loamlight.calibration.predictor import Predictor
from loamlight.core.errors import LoamlightError
from loamlight.lab.column_mapping import ColumnMapping, SheetMapping
from loamlight.lab.column_overrides import ColumnOverride
from loamlight.lab.extraction import extract_lab_results
from loamlight.lab.ids import create_sample_id_resolver
from loamlight.lab.matching import match_results_to_samples
from loamlight.lab.results import LabData, LabResult
from loamlight.lab.schema_inference import infer_sheet_mapping
from loamlight.lab.table import LabTable
from loamlight.lab_checks.row_offset import detect_row_offset
from loamlight.lab_checks.units import PredictionsBySampleId, find_plausibility_warnings, predict_expected_values
from loamlight.spectra.samples import Sample

_MAX_EXAMPLES_PER_COLUMN = 3
_MAX_IDS_IN_MESSAGE = 3


@dataclass(frozen=True)
class SampleSource:
    """The scanned samples that a sheet can refer to. `load_samples` is called only for the ids in the sheet."""

    sample_ids: Collection[str]
    load_samples: Callable[[Collection[str]], list[Sample]]


@dataclass(frozen=True)
class CheckedSheet:
    """A sheet's column mapping, the lab results of its matched samples, and those samples with their scans."""

    mapping: SheetMapping
    results: list[LabResult]
    lab_data: LabData


def read_and_check_sheet(
    table: LabTable,
    sample_source: SampleSource,
    predictor: Predictor,
    column_overrides: Mapping[str, ColumnOverride],
    methods: Mapping[str, str],
) -> CheckedSheet:
    """Match the rows of `table` to scanned samples, and check the values for wrong units and row offsets.

    An ambiguous or implausible column does not raise: it is recorded in the mapping's questions, problems or hints.
    `predictor` includes the calibration that is being extended, if there is one.
    """
    resolve_sample_id = create_sample_id_resolver(sample_source.sample_ids)
    mapping = infer_sheet_mapping(table, resolve_sample_id, column_overrides, methods)
    results_by_header = extract_lab_results(table, mapping, resolve_sample_id)
    results = [result for column_results in results_by_header.values() for result in column_results]
    lab_data = match_results_to_samples(results, sample_source.load_samples({result.sample_id for result in results}))
    merge_duplicate_ids(predictor.model, lab_data)
    mapping.excluded_samples = lab_data.excluded_samples = mapping.excluded_samples + lab_data.excluded_samples
    if not mapping.matched_row_count and mapping.row_count and not any(column.question for column in mapping.columns):
        mapping.problems.append(_describe_unmatched_ids(mapping, sample_source))

    predictions_by_id = predict_expected_values(predictor, lab_data.samples) if lab_data.samples else {}
    warnings = find_plausibility_warnings(lab_data.samples, lab_data.properties, predictions_by_id)
    for column in mapping.get_columns_by_role("result"):
        _add_examples(column, results_by_header.get(column.heading, []), predictions_by_id)
        warning = warnings.get(column.property or "")
        if warning and column.heading in results_by_header and not column.confirmed:
            column.set_question(f"is the unit right? {warning.text} If it is, answer 'confirmed'.")
    # If the samples have no common wavelength range, the fit reports that.
    with suppress(LoamlightError):
        if row_offset_warning := detect_row_offset(predictor.model, lab_data.samples):
            mapping.hints.append(row_offset_warning)

    lab_data.column_summaries = [column.summarize() for column in mapping.columns]
    lab_data.notes = list(mapping.hints)
    matched_ids = {sample.id for sample in lab_data.samples + lab_data.samples_without_values}
    return CheckedSheet(mapping, [result for result in results if result.sample_id in matched_ids], lab_data)


def _describe_unmatched_ids(mapping: SheetMapping, sample_source: SampleSource) -> str:
    sheet_ids = [cell for column in mapping.get_columns_by_role("id") for cell in column.cells[:_MAX_IDS_IN_MESSAGE]]
    scanned_ids = list(sample_source.sample_ids)[:_MAX_IDS_IN_MESSAGE]
    scanned_ids_text = f" ({', '.join(scanned_ids)}, …)" if scanned_ids else ""
    return (
        f"No id in the lab sheet ({', '.join(sheet_ids)}, …) matches a scanned sample{scanned_ids_text}. If each "
        "sample was scanned several times, group the scans first."
    )


def _add_examples(column: ColumnMapping, results: list[LabResult], predictions_by_id: PredictionsBySampleId) -> None:
    """Add the first `results` to the examples of `column`, each with the predicted value for comparison."""
    for result in results[:_MAX_EXAMPLES_PER_COLUMN]:
        prediction = predictions_by_id.get(result.sample_id, {}).get(result.property)
        column.examples.append(
            {
                "sample_id": result.sample_id,
                "cell": result.reported,
                "value": result.value,
                "expected": prediction["value"] if prediction else None,
            }
        )
