"""A logged batch's property means, bias-corrected with the lab values of a validation."""

from collections import defaultdict

from typing_extensions import TypedDict

from loamlight.core.errors import ConflictError
from loamlight.core.messages import Message
from loamlight.inference.results import get_result_sample_id
from loamlight.lab.methods import MethodMatch, compare_methods
from loamlight.service.quality_control.monitor import QualityControlMonitor
from loamlight.service.scan_queries import ScanQueries
from loamlight.spectra.samples import compute_scan_digests
from loamlight.storage.batch_reader import BatchReader
from loamlight.storage.records import BatchHeader
from loamlight.storage.validations import ValidationStore
from loamlight.validation.difference_estimator import (
    GroupMeans,
    PopulationSample,
    estimate_group_means,
    match_validation_lab_values,
)
from loamlight.validation.evaluation import ValidationReport, is_validation_of


class BatchMeansResponse(TypedDict):
    """A batch's means by group of samples. `validation` is the id of the validation that corrects them, if any."""

    validation: str | None
    failed_checks: list[Message]
    groups: list[GroupMeans]


class BatchMeansService:
    """Estimates property means over the samples of a logged batch."""

    def __init__(
        self,
        batch_reader: BatchReader,
        scan_queries: ScanQueries,
        validation_store: ValidationStore,
        quality_control: QualityControlMonitor,
    ) -> None:
        self._batch_reader = batch_reader
        self._scan_queries = scan_queries
        self._validation_store = validation_store
        self._quality_control = quality_control

    def compute_means(self, batch_id: str, validation_id: str | None, metadata_key: str | None) -> BatchMeansResponse:
        """Estimate a batch's means for each value of `metadata_key`, excluding check soils and rejected samples.

        Raises `ConflictError` if the validation is withdrawn or is of another predictor than the batch.
        """
        batch = self._batch_reader.read_batch(batch_id)
        sample_ids = [get_result_sample_id(result) for result in batch["results"]]
        validation_values: dict[int, dict[str, float]] = {}
        measured_values: dict[str, dict[str, float]] = {}
        if validation_id:
            validation = self._read_applicable_validation(validation_id, batch)
            validation_values = self._match_validation_values(batch_id, sample_ids, validation)
            measured_values = self._collect_comparable_lab_values(batch_id, validation)
        population = [
            PopulationSample(result, validation_values.get(position, {}), measured_values.get(result["result_id"], {}))
            for position, result in enumerate(batch["results"])
            if result["predictions"] and not self._quality_control.is_check_soil(sample_ids[position])
        ]
        return {
            "validation": validation_id,
            "failed_checks": batch["failed_checks"],
            "groups": estimate_group_means(population, metadata_key),
        }

    def _read_applicable_validation(self, validation_id: str, batch: BatchHeader) -> ValidationReport:
        validation = self._validation_store.read_report(validation_id)
        if "withdrawn_at" in validation:
            raise ConflictError("The validation was withdrawn. Choose another.")
        if not is_validation_of(validation, batch["model"], batch["calibration"]):
            raise ConflictError(
                "The validation is of another calibration or model than the batch. "
                "Predict the batch again with the validated one."
            )
        return validation

    def _match_validation_values(
        self, batch_id: str, sample_ids: list[str], validation: ValidationReport
    ) -> dict[int, dict[str, float]]:
        """Return the validation's lab values for the batch's samples, by position and property."""
        validated_ids = {sample["sample_id"] for sample in validation["used"]}
        positions = [position for position, sample_id in enumerate(sample_ids) if sample_id in validated_ids]
        _, samples = self._batch_reader.load_header_and_samples(batch_id, positions)
        ids_and_digests = [
            (sample_ids[position], compute_scan_digests(sample))
            for position, sample in zip(positions, samples, strict=True)
        ]
        return dict(zip(positions, match_validation_lab_values(validation, ids_and_digests), strict=True))

    def _collect_comparable_lab_values(
        self, batch_id: str, validation: ValidationReport
    ) -> dict[str, dict[str, float]]:
        """Return the stored lab values whose method does not conflict with the validation's, by result and property."""
        values_by_result: dict[str, dict[str, float]] = defaultdict(dict)
        for measurement in self._scan_queries.list_measured_values(batch_id):
            property_report = validation["properties"].get(measurement["property"])
            if (
                property_report
                and measurement["value"] is not None
                and compare_methods(measurement["method"], property_report["method"]) is not MethodMatch.DIFFERENT
            ):
                values_by_result[measurement["result_id"]][measurement["property"]] = measurement["value"]
        return values_by_result
