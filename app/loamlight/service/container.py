"""The composition root, which builds every service from the settings."""

from loamlight.models.registry import ModelRegistry
from loamlight.service.calibration.fitting import CalibrationService
from loamlight.service.calibration.model_snapshots import ModelSnapshotService
from loamlight.service.calibration.registry import CalibrationRegistry
from loamlight.service.exports import ExportService
from loamlight.service.lab.sheets import LabSheetService
from loamlight.service.prediction.batches import BatchService
from loamlight.service.prediction.uploads import UploadService
from loamlight.service.quality_control.monitor import QualityControlMonitor
from loamlight.service.sample_selection import SampleSelectionService
from loamlight.service.scan_queries import ScanQueries
from loamlight.service.settings import Settings
from loamlight.service.validation.batch_means import BatchMeansService
from loamlight.service.validation.grade_cache import ValidationGradeCache
from loamlight.service.validation.validations import ValidationService
from loamlight.storage.batch_reader import BatchReader
from loamlight.storage.batch_writer import BatchWriter
from loamlight.storage.calibrations import CalibrationStore
from loamlight.storage.check_soils import CheckSoilStore
from loamlight.storage.database import MAX_CONNECTIONS, Database
from loamlight.storage.lab_results import LabResultStore
from loamlight.storage.model_files import ModelFileStore
from loamlight.storage.result_queries import ResultQueries
from loamlight.storage.validations import ValidationStore

_MIN_CONNECTIONS_PER_WORKER = 2


class ServiceContainer:
    """The services of one process.

    Construction migrates the database, backfills model snapshots and deletes abandoned batches.
    """

    def __init__(self, settings: Settings, *, preload_models: bool = True) -> None:
        self.settings = settings
        self.models = ModelRegistry(settings.models_dir, settings.runtime, settings.device)
        if preload_models:
            for model in self.models:
                model.load_runtime()

        self.database = Database(settings.database_url.get_secret_value(), _compute_connections_per_worker(settings))
        self.database.migrate()
        self.batch_reader = BatchReader(self.database)
        self.lab_results = LabResultStore(self.database)
        self.result_queries = ResultQueries(self.database)
        self.scan_queries = ScanQueries(self.batch_reader, self.lab_results)
        sheets = LabSheetService(self.batch_reader, self.lab_results)

        calibration_store = CalibrationStore(self.database)
        snapshots = ModelSnapshotService(self.models, ModelFileStore(self.database), calibration_store)
        snapshots.backfill_model_snapshots()
        self.calibrations = CalibrationRegistry(self.models, calibration_store, snapshots, settings)
        self.calibration_service = CalibrationService(
            self.models, self.calibrations, calibration_store, snapshots, self.batch_reader, sheets
        )

        self.quality_control = QualityControlMonitor(CheckSoilStore(self.database), self.calibrations)
        self.sample_selection = SampleSelectionService(
            self.models, self.calibrations, self.batch_reader, self.lab_results, self.quality_control
        )

        validation_store = ValidationStore(self.database)
        grade_cache = ValidationGradeCache(validation_store)
        self.validations = ValidationService(self.calibrations, validation_store, grade_cache, sheets)
        self.batch_means = BatchMeansService(
            self.batch_reader, self.scan_queries, validation_store, self.quality_control
        )

        self.batches = BatchService(BatchWriter(self.database), self.batch_reader, grade_cache, self.quality_control)
        self.batches.delete_abandoned_batches()
        self.uploads = UploadService(self.calibrations, settings)
        self.exports = ExportService(
            self.batch_reader,
            self.result_queries,
            self.scan_queries,
            self.calibrations,
            self.validations,
            self.quality_control,
        )

    def close(self) -> None:
        """Close the database connections."""
        self.database.close()


def _compute_connections_per_worker(settings: Settings) -> int:
    """Divide `settings.database_connections` among the worker processes, within the limits for one process."""
    connection_count = settings.database_connections // (settings.workers or 1)
    return max(_MIN_CONNECTIONS_PER_WORKER, min(connection_count, MAX_CONNECTIONS))
