"""Matching a lab sheet to logged samples, and storing its results and column overrides."""

import hashlib
from dataclasses import dataclass, replace

from typing_extensions import TypedDict

from loamlight.calibration.duplicate_ids import merge_duplicate_ids
from loamlight.calibration.predictor import Predictor
from loamlight.core.errors import LoamlightError
from loamlight.core.ids import generate_id
from loamlight.lab.column_mapping import ColumnMapping
from loamlight.lab.column_overrides import ColumnOverride, parse_column_answers
from loamlight.lab.ids import create_sample_id_resolver
from loamlight.lab.layout import read_lab_table
from loamlight.lab.matching import match_results_to_samples
from loamlight.lab.results import ColumnSummary, ExcludedSample, LabData
from loamlight.lab.schema_inference import infer_sheet_mapping
from loamlight.lab.table import LabTable
from loamlight.lab.vocabulary import METHOD_PATTERNS
from loamlight.lab_checks.sheet import CheckedSheet, SampleSource, read_and_check_sheet
from loamlight.models.model import Model
from loamlight.service.lab.sample_lookup import LoggedSampleLookup, find_batches_for_sheet
from loamlight.service.options import SheetRequest
from loamlight.soil.properties import PROPERTIES
from loamlight.soil.units import get_conversion_factors_by_unit
from loamlight.storage.batch_reader import BatchReader
from loamlight.storage.bulk_insert import TableInserts
from loamlight.storage.lab_results import LabResultStore, build_lab_result_inserts


class MatchedBatch(TypedDict):
    """A logged batch, with the number of its `samples` that the sheet matched."""

    batch_id: str
    source: str
    created_at: str
    samples: int


class SupportedProperty(TypedDict):
    """A built-in property, with the `units` that its lab values can be converted from."""

    label: str
    units: list[str]


class SheetPreview(TypedDict):
    """How a lab sheet would be read. `rows`, `matched` and `samples` count its rows, matched rows and usable samples.

    The sheet is accepted when no column has a `question` and there are no `problems`. `properties` and `methods` list
    the built-in choices for column overrides.
    """

    columns: list[ColumnMapping]
    rows: int
    matched: int
    samples: int
    problems: list[str]
    hints: list[str]
    left_out: list[ExcludedSample]
    batches: list[MatchedBatch]
    properties: dict[str, SupportedProperty]
    methods: list[str]


class LabDeliverySummary(TypedDict):
    """The outcome of importing a lab sheet. `delivery` is the id under which its results are stored."""

    delivery: str
    samples: int
    values: int
    columns: list[ColumnSummary]
    left_out: list[ExcludedSample]
    notes: list[str]


@dataclass(frozen=True)
class MatchedLabSheet(CheckedSheet):
    """A checked sheet, with the overrides that were applied and the batches in which its samples were found."""

    table: LabTable
    column_overrides: dict[str, ColumnOverride]
    batches: list[MatchedBatch]
    file_name: str

    def build_preview(self) -> SheetPreview:
        """Summarise the column mapping and the matched samples for the user to review."""
        mapping = self.mapping
        return {
            "columns": mapping.columns,
            "rows": mapping.row_count,
            "matched": mapping.matched_row_count,
            "samples": len(self.lab_data.samples),
            "problems": mapping.problems,
            "hints": mapping.hints,
            "left_out": mapping.excluded_samples,
            "batches": self.batches,
            "properties": {
                name: {"label": definition.label, "units": [*get_conversion_factors_by_unit(name)]}
                for name, definition in PROPERTIES.items()
            },
            "methods": [*METHOD_PATTERNS],
        }

    def build_inserts(self, delivery_id: str) -> TableInserts:
        """Build the database rows for the sheet's lab results, with the file name in each `origin`."""
        results = (replace(result, origin=f"{self.file_name}, {result.origin}") for result in self.results)
        samples = self.lab_data.samples + self.lab_data.samples_without_values
        return build_lab_result_inserts(delivery_id, results, samples)


class LabSheetService:
    """Reads lab sheets and stores their results. A `check_predictor` is used to detect implausible lab values."""

    def __init__(self, batch_reader: BatchReader, store: LabResultStore) -> None:
        self._batch_reader = batch_reader
        self._store = store

    def read_and_match_sheet(self, request: SheetRequest, check_predictor: Predictor) -> MatchedLabSheet:
        """Read `request.sheet` and match its rows to logged samples. Ambiguities are reported in its `mapping`."""
        if request.sheet is None:
            raise LoamlightError("Send the lab's file as `sheet`.")
        table = read_lab_table(request.sheet)
        request_overrides = parse_column_answers(table, request.columns)
        saved_overrides = self._load_saved_overrides(request, table, request_overrides)
        overrides = saved_overrides | request_overrides
        batch_ids = request.batch_ids or find_batches_for_sheet(self._batch_reader, table)
        lookup = LoggedSampleLookup(self._batch_reader, batch_ids)
        sheet = read_and_check_sheet(
            table, SampleSource(lookup.sample_ids, lookup.load_samples), check_predictor, overrides, request.methods
        )
        for column, summary in zip(sheet.mapping.columns, sheet.lab_data.column_summaries, strict=True):
            if column.heading in saved_overrides:
                column.notes.append("As chosen for an earlier sheet of this lab.")
                summary.update(column.summarize())
        batches = [
            self._describe_matched_batch(batch_id, sample_count)
            for batch_id, sample_count in lookup.loaded_counts_by_batch.items()
        ]
        if batches and not request.batch_ids:
            descriptions = "; ".join("{samples} in {source} ({created_at:.10})".format_map(batch) for batch in batches)
            sheet.lab_data.notes.append(f"The samples were found in the prediction log: {descriptions}.")
        return MatchedLabSheet(
            sheet.mapping, sheet.results, sheet.lab_data, table, overrides, batches, request.file_name
        )

    def read_resolved_sheet(self, request: SheetRequest, check_predictor: Predictor) -> MatchedLabSheet:
        """Call `read_and_match_sheet`, and raise `LoamlightError` if the mapping has open questions or problems."""
        sheet = self.read_and_match_sheet(request, check_predictor)
        sheet.mapping.require_resolved()
        return sheet

    def import_lab_results(self, request: SheetRequest, check_predictor: Predictor) -> LabDeliverySummary:
        """Store a sheet's results as a new delivery, and save its column overrides."""
        sheet = self.read_resolved_sheet(request, check_predictor)
        delivery_id = generate_id()
        lab_data = sheet.lab_data
        if not sheet.results:
            message = "No row can be used."
            if lab_data.excluded_samples:
                message += f" {lab_data.excluded_samples[0]['reason']}"
            raise LoamlightError(message)
        self._store.save_delivery(sheet.build_inserts(delivery_id))
        self.save_column_overrides(request, sheet)
        return {
            "delivery": delivery_id,
            "samples": len(lab_data.samples),
            "values": len(sheet.results),
            "columns": lab_data.column_summaries,
            "left_out": lab_data.excluded_samples,
            "notes": lab_data.notes,
        }

    def load_stored_lab_data(self, batch_ids: list[str], model: Model) -> LabData:
        """Load the samples of `batch_ids` that have stored lab results. Raises `LoamlightError` if there are none."""
        lookup = LoggedSampleLookup(self._batch_reader, batch_ids)
        ids_with_results = {result.sample_id for result in self._store.find_by_sample_ids(lookup.sample_ids)}
        samples = lookup.load_samples(ids_with_results)
        lab_data = match_results_to_samples(self._store.find_latest_for_samples(samples), samples)
        if not lab_data.samples:
            raise LoamlightError("No lab results are stored for those batches. Give the lab's `sheet`, or a `batch`.")
        merge_duplicate_ids(model, lab_data)
        return lab_data

    def save_column_overrides(self, request: SheetRequest, sheet: MatchedLabSheet) -> None:
        """Save the sheet's column overrides as defaults for the same lab's later sheets.

        Overrides that are specific to this sheet are not saved: a row filter (`only`), `confirmed`, and ignoring a
        column that is readable as a result without any override.
        """
        default_mapping = infer_sheet_mapping(sheet.table, create_sample_id_resolver([]), {}, {})
        default_columns = {column.heading: column for column in default_mapping.columns}
        lab_key = _compute_lab_key(request, sheet.table)
        saved_overrides = self._store.load_column_overrides(lab_key)
        for column in sheet.mapping.columns:
            override = sheet.column_overrides.get(column.heading, ColumnOverride())
            default_column = default_columns[column.heading]
            reusable_fields = override.model_dump(exclude={"only", "confirmed"}, exclude_none=True)
            if column.use == "result" and column.method and column.method != default_column.method:
                reusable_fields["method"] = column.method
            is_valid_by_default = default_column.use == "result" and not default_column.question
            if reusable_fields and not (override.use == "ignore" and is_valid_by_default):
                saved_overrides[column.heading] = reusable_fields
            else:
                saved_overrides.pop(column.heading, None)
        self._store.save_column_overrides(lab_key, saved_overrides)

    def _load_saved_overrides(
        self, request: SheetRequest, table: LabTable, request_overrides: dict[str, ColumnOverride]
    ) -> dict[str, ColumnOverride]:
        """Load the lab's saved overrides that apply to `table` and do not conflict with `request_overrides`."""
        has_id_override = any(override.use == "id" for override in request_overrides.values())
        return {
            header: ColumnOverride(**fields)
            for header, fields in self._store.load_column_overrides(_compute_lab_key(request, table)).items()
            if header in table.columns
            and header not in request_overrides
            and not (has_id_override and fields.get("use") == "id")
        }

    def _describe_matched_batch(self, batch_id: str, sample_count: int) -> MatchedBatch:
        header = self._batch_reader.get_header(batch_id)
        return {
            "batch_id": header["batch_id"],
            "source": header["source"],
            "created_at": header["created_at"],
            "samples": sample_count,
        }


def _compute_lab_key(request: SheetRequest, table: LabTable) -> str:
    """Hash the lab's name, or the sheet's column headers if the request names no lab."""
    identity = request.laboratory.strip().casefold() if request.laboratory else "\0".join(sorted(table.columns))
    return hashlib.sha256(identity.encode()).hexdigest()
