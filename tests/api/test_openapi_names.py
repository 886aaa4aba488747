"""The names and the order of the OpenAPI document.

Generated clients use operation ids as method names and schema names as class names. Renaming a route function or a
schema class is therefore a breaking change, and requires a changelog entry.
"""

from contextlib import closing

import pytest

from loamlight.api.application import create_app
from loamlight.service.container import ServiceContainer
from loamlight.service.settings import Settings

EXPECTED_OPERATION_IDS = {
    ("POST", "/v1/predict"): "predict_spectra",
    ("POST", "/v1/batches"): "create_batch",
    ("GET", "/v1/batches"): "list_batches",
    ("POST", "/v1/batches/preview"): "preview_batch",
    ("POST", "/v1/batches/{batch_id}/answers"): "repredict_batch",
    ("POST", "/v1/batches/{batch_id}/answers/preview"): "preview_reprediction",
    ("GET", "/v1/batches/progress"): "get_batch_progress",
    ("POST", "/v1/preprocess"): "preprocess_spectra",
    ("GET", "/v1/batches/{batch_id}"): "get_batch",
    ("DELETE", "/v1/batches/{batch_id}"): "delete_batch",
    ("GET", "/v1/batches/{batch_id}/measured"): "list_measured_values",
    ("GET", "/v1/batches/{batch_id}/quality"): "get_batch_quality",
    ("GET", "/v1/results"): "list_results",
    ("GET", "/v1/results/{result_id}/spectrum"): "get_result_spectrum",
    ("GET", "/v1/batches/{batch_id}/export"): "export_batch",
    ("GET", "/v1/batches/{batch_id}/report"): "get_batch_report",
    ("POST", "/v1/batches/{batch_id}/report"): "render_batch_report",
    ("GET", "/v1/batches/{batch_id}/view"): "get_batch_view",
    ("GET", "/v1/results/{result_id}/view"): "get_result_view",
    ("GET", "/v1/vocabulary"): "get_vocabulary",
    ("POST", "/v1/lab-results"): "import_lab_results",
    ("GET", "/v1/lab-results"): "list_lab_results",
    ("DELETE", "/v1/lab-results/{delivery}"): "delete_lab_results",
    ("GET", "/v1/batches/{batch_id}/suggestions"): "suggest_samples",
    ("POST", "/v1/calibrations/sheet/preview"): "preview_lab_sheet",
    ("POST", "/v1/calibrations/sheet"): "create_calibration_from_sheet",
    ("POST", "/v1/calibrations"): "create_calibration",
    ("GET", "/v1/calibrations"): "list_calibrations",
    ("POST", "/v1/calibrations/import"): "import_calibration",
    ("POST", "/v1/calibrations/{calibration_id}/refit"): "refit_calibration",
    ("POST", "/v1/calibrations/{calibration_id}/transfers"): "transfer_calibration",
    ("GET", "/v1/calibrations/{calibration_id}"): "get_calibration",
    ("PATCH", "/v1/calibrations/{calibration_id}"): "update_calibration",
    ("DELETE", "/v1/calibrations/{calibration_id}"): "delete_calibration",
    ("GET", "/v1/calibrations/{calibration_id}/export"): "export_calibration",
    ("GET", "/v1/batches/{batch_id}/draw"): "draw_validation_samples",
    ("POST", "/v1/calibrations/{calibration_id}/validations"): "validate_calibration",
    ("GET", "/v1/calibrations/{calibration_id}/validations"): "list_calibration_validations",
    ("POST", "/v1/models/{name}/validations"): "validate_model",
    ("GET", "/v1/models/{name}/validations"): "list_model_validations",
    ("GET", "/v1/validations/{validation_id}"): "get_validation",
    ("POST", "/v1/validations/{validation_id}/withdrawal"): "withdraw_validation",
    ("POST", "/v1/batches/{batch_id}/means"): "estimate_batch_means",
    ("GET", "/v1/check-soils"): "list_check_soils",
    ("POST", "/v1/check-soils"): "register_check_soil",
    ("GET", "/v1/check-soils/{soil_id}/charts"): "list_control_charts",
    ("DELETE", "/v1/check-soils/{soil_id}"): "delete_check_soil",
    ("GET", "/v1/models"): "list_models",
    ("GET", "/v1/models/{name}"): "get_model",
    ("GET", "/v1/models/{name}/plot"): "get_model_plot",
    ("GET", "/v1/examples/synthetic-scans.zip"): "get_example_scans",
    ("GET", "/v1/examples/synthetic-lab.csv"): "get_example_lab_sheet",
    ("GET", "/healthz"): "check_liveness",
    ("GET", "/readyz"): "check_readiness",
    ("GET", "/metrics"): "get_metrics",
}

EXPECTED_SCHEMA_NAMES = {
    "Batch",
    "BatchMeansRequest",
    "BatchMeansResponse",
    "BatchPage",
    "BatchPreview",
    "BatchProgress",
    "BatchSummary",
    "BatchView",
    "CalibrationDetail",
    "CalibrationPage",
    "CalibrationReport",
    "CalibrationRequest",
    "CalibrationSummary",
    "CalibrationUpdateRequest",
    "CellExample",
    "CheckSoil",
    "CheckSoilList",
    "CheckSoilOutcome",
    "CheckSoilRequest",
    "ColumnMapping",
    "ColumnOverride",
    "ColumnSummary",
    "ControlChart",
    "ControlChartList",
    "ControlChartPoint",
    "ControlLimits",
    "CrossValidationPoint",
    "DisplayPrecision",
    "DisplayVocabulary",
    "ErrorResponse",
    "ExcludedSample",
    "FieldError",
    "GroupMeans",
    "HealthResponse",
    "HoldoutMetrics",
    "LabDeliverySummary",
    "LabResultList",
    "LabSpectrumInput",
    "LoggedResult",
    "LoggedResultView",
    "MatchedBatch",
    "MeanEstimate",
    "MeasuredValue",
    "MeasuredValueList",
    "Message",
    "ModelDetail",
    "ModelList",
    "ModelRef",
    "ModelSummary",
    "NamedSpectrum",
    "OtherLabMetrics",
    "PredictRequest",
    "PredictionView",
    "PreprocessResponse",
    "PreprocessedSpectrum",
    "PropertyCalibrationReport",
    "PropertyPrediction",
    "PropertySpec",
    "PropertyValidationReport",
    "PropertyView",
    "RefitRequest",
    "ReflectanceEnvelope",
    "ReplicateScan",
    "ReplicateSummary",
    "ReportBasis",
    "ReportRequest",
    "RepredictRequest",
    "ResultPage",
    "ResultView",
    "SampleResult",
    "SampleSelection",
    "SampleView",
    "ScanGroupPreview",
    "ScanView",
    "SelectedSample",
    "SheetPreview",
    "Spectrum",
    "SpectrumInput",
    "StatusCounts",
    "StoredLabResult",
    "SupersededCalibration",
    "SupportedProperty",
    "TablePreview",
    "TrainingSourceSummary",
    "TransferMetrics",
    "TransferReport",
    "TransferRequest",
    "ValidatedSample",
    "ValidationPoint",
    "ValidationReport",
    "ValidationsAndGrades",
    "WhiteReferenceReport",
    "WhiteReferenceScan",
}


@pytest.fixture(scope="module")
def openapi_document(tmp_path_factory):
    settings = Settings(database_url=f"sqlite:///{tmp_path_factory.mktemp('openapi') / 'log.db'}")
    with closing(ServiceContainer(settings, preload_models=False)) as service:
        return create_app(service).openapi()


@pytest.fixture(scope="module")
def operations(openapi_document):
    """The operation objects by (method, path), in document order."""
    return {
        (method.upper(), path): operation
        for path, path_item in openapi_document["paths"].items()
        for method, operation in path_item.items()
    }


def test_operation_ids_are_stable(operations):
    assert {route: operation["operationId"] for route, operation in operations.items()} == EXPECTED_OPERATION_IDS


def test_operation_ids_are_unique(operations):
    assert len({operation["operationId"] for operation in operations.values()}) == len(operations)


def test_schema_names_are_stable(openapi_document):
    assert set(openapi_document["components"]["schemas"]) == EXPECTED_SCHEMA_NAMES


def test_predict_is_the_first_path(openapi_document):
    assert next(iter(openapi_document["paths"])) == "/v1/predict"


def test_prediction_routes_are_the_first_operations(operations):
    assert list(operations)[:2] == [("POST", "/v1/predict"), ("POST", "/v1/batches")]


def test_operations_use_the_declared_tags_in_order(openapi_document, operations):
    tag_names = dict.fromkeys(tag for operation in operations.values() for tag in operation["tags"])
    assert list(tag_names) == [tag["name"] for tag in openapi_document["tags"]]


def test_every_operation_has_a_description(operations):
    assert [route for route, operation in operations.items() if not operation.get("description")] == []
