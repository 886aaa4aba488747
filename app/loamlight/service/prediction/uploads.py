"""Creating prediction jobs from uploaded files, or from files named on the command line."""

from collections.abc import Callable, Iterable, Sequence

from loamlight.core.limits import Limits
from loamlight.formats.batch_reader import InputFile, ScanFileReader
from loamlight.formats.grouping import ReplicateGrouping, group_into_samples
from loamlight.formats.tabular.options import TableOptions
from loamlight.service.calibration.registry import CalibrationRegistry
from loamlight.service.options import UploadOptions
from loamlight.service.prediction.batches import PredictionJob
from loamlight.storage.batch_writer import IdempotencyKey

_MAX_SOURCE_NAME_LENGTH = 200


class UploadService:
    """Turns scan files and their options into prediction jobs."""

    def __init__(self, calibrations: CalibrationRegistry, limits: Limits) -> None:
        self._calibrations = calibrations
        self._limits = limits

    def create_job(
        self,
        files: Sequence[InputFile],
        options: UploadOptions,
        idempotency_key: IdempotencyKey | None = None,
        track_progress: Callable[[Sequence[InputFile]], Iterable[InputFile]] = iter,
    ) -> PredictionJob:
        """Create a job for `files`. They are read lazily as the job runs, unless `options` groups their scans."""
        predictor = self._calibrations.get_predictor(options.model, options.calibration)
        grouping = ReplicateGrouping.parse(options.group_by, options.groups)
        table_options = TableOptions(options.layout, options.axis, options.id_heading, options.encoding)
        scans = ScanFileReader(self._limits, options.quantity, table_options).iter_scans(files, track_progress)
        samples = group_into_samples(scans, grouping, predictor.model.grid_requirements)
        # Postgres rejects NUL characters in text.
        source = files[0].name.replace("\0", "")[:_MAX_SOURCE_NAME_LENGTH]
        if len(files) > 1:
            source += f" and {len(files) - 1:,} more"
        return PredictionJob(predictor, samples, source, idempotency_key, options.instrument)
