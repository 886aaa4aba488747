"""Selecting which of a batch's samples to send to the lab, for calibration or validation."""

from typing_extensions import TypedDict

from loamlight.calibration.sample_selection import suggest_samples
from loamlight.core.errors import NotFoundError
from loamlight.models.registry import ModelRegistry
from loamlight.service.calibration.registry import CalibrationRegistry
from loamlight.service.quality_control.monitor import QualityControlMonitor
from loamlight.spectra.samples import get_sample_id
from loamlight.storage.batch_reader import BatchReader
from loamlight.storage.lab_results import LabResultStore
from loamlight.validation.random_sampling import draw_random_samples


class SelectedSample(TypedDict):
    """A sample to send to the lab. For any n, the samples with `rank` up to n are also a valid selection."""

    rank: int
    sample_id: str


class SampleSelection(TypedDict):
    """Samples to send to the lab. `analysed` counts those that were skipped because they already have lab results."""

    samples: list[SelectedSample]
    analysed: int


class SampleSelectionService:
    """Selects samples from logged batches, excluding check soils and samples that have lab results."""

    def __init__(
        self,
        models: ModelRegistry,
        calibrations: CalibrationRegistry,
        batch_reader: BatchReader,
        lab_results: LabResultStore,
        quality_control: QualityControlMonitor,
    ) -> None:
        self._models = models
        self._calibrations = calibrations
        self._batch_reader = batch_reader
        self._lab_results = lab_results
        self._quality_control = quality_control

    def suggest_samples(self, batch_id: str, count: int, calibration_reference: str | None = None) -> SampleSelection:
        """Select the `count` samples that best complement the analysed samples and a calibration's samples.

        `calibration_reference` defaults to the batch's calibration.
        """
        header, samples = self._batch_reader.load_header_and_samples(batch_id)
        samples = [sample for sample in samples if not self._quality_control.is_check_soil(get_sample_id(sample))]
        try:
            model = self._models.get_model("{name}@{version}".format_map(header["model"]))
        except NotFoundError:
            model = self._models.get_model(None)
        calibration_samples = []
        if reference := calibration_reference or header["calibration"]:
            record = self._calibrations.load_record(reference)
            calibration_samples = [sample.scans for sample in record.training_samples]
        analyzed_ids = {result.sample_id for result in self._lab_results.find_latest_for_samples(samples)}
        suggested_ids = suggest_samples(model, samples, count, analyzed_ids, calibration_samples)
        return _build_selection(suggested_ids, analyzed_ids)

    def draw_validation_samples(
        self, batch_id: str, count: int, suggested_count: int = 0, calibration_reference: str | None = None
    ) -> SampleSelection:
        """Draw `count` non-rejected samples at random, excluding the first `suggested_count` suggestions."""
        predicted_ids = self._batch_reader.list_sample_ids(batch_id, exclude_rejected=True)
        all_ids = self._batch_reader.list_sample_ids(batch_id)
        # Scans are loaded only for the ids that have lab results, to check that the results belong to these scans.
        ids_with_results = {result.sample_id for result in self._lab_results.find_by_sample_ids(predicted_ids)}
        positions = [position for position, sample_id in enumerate(all_ids) if sample_id in ids_with_results]
        _, samples = self._batch_reader.load_header_and_samples(batch_id, positions)
        analyzed_ids = {result.sample_id for result in self._lab_results.find_latest_for_samples(samples)}
        suggested_ids = set()
        if suggested_count:
            suggestions = self.suggest_samples(batch_id, suggested_count, calibration_reference)
            suggested_ids = {sample["sample_id"] for sample in suggestions["samples"]}
        population_ids = (
            sample_id for sample_id in predicted_ids if not self._quality_control.is_check_soil(sample_id)
        )
        return _build_selection(draw_random_samples(population_ids, count, analyzed_ids | suggested_ids), analyzed_ids)


def _build_selection(selected_ids: list[str], analyzed_ids: set[str]) -> SampleSelection:
    return {
        "samples": [{"rank": rank, "sample_id": sample_id} for rank, sample_id in enumerate(selected_ids, 1)],
        "analysed": len(analyzed_ids),
    }
