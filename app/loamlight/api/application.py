"""The FastAPI application factory."""

from importlib.metadata import version

from anyio import CapacityLimiter
from fastapi import FastAPI
from fastapi_offline import FastAPIOffline

from loamlight.api.exception_handlers import ERROR_RESPONSES, register_exception_handlers
from loamlight.api.middleware.access_log import AccessLogMiddleware
from loamlight.api.middleware.authentication import AuthenticationMiddleware
from loamlight.api.middleware.predict_fast_path import PredictFastPathMiddleware
from loamlight.api.openapi import API_DESCRIPTION, OPENAPI_TAGS, extend_openapi_schema, get_operation_id
from loamlight.api.predictor_cache import PredictorCache
from loamlight.api.routes import (
    batches,
    calibrations,
    check_soils,
    examples,
    exports,
    health,
    history,
    lab_results,
    models,
    predictions,
    preprocessing,
    validations,
)
from loamlight.inference.prediction import PREDICTION_CHUNK_SIZE
from loamlight.service.container import ServiceContainer
from loamlight.service.prediction.batcher import Batcher
from loamlight.web.page import mount_web_page

# In the order of OPENAPI_TAGS. `batches` must precede `history`, whose /v1/batches/{batch_id} also matches
# /v1/batches/progress.
_ROUTERS = (
    predictions.router,
    batches.router,
    preprocessing.router,
    history.router,
    exports.router,
    lab_results.router,
    calibrations.router,
    validations.router,
    check_soils.router,
    models.router,
    examples.router,
    health.router,
)


def create_app(service: ServiceContainer) -> FastAPI:
    """Create the ASGI application that serves `service`. The caller closes `service`."""
    app = FastAPIOffline(
        title="Loamlight",
        version=version("loamlight"),
        description=API_DESCRIPTION,
        openapi_tags=OPENAPI_TAGS,
        generate_unique_id_function=get_operation_id,
        redoc_url=None,
        # With telemetry enabled, FastAPI looks up an OpenTelemetry provider on every request.
        telemetry={"tracing": False, "metrics": False, "logs": False},
        responses=ERROR_RESPONSES,
        # By default, Swagger UI sends the schema's URL to an online validator.
        swagger_ui_parameters={"validatorUrl": None},
    )
    settings = service.settings
    app.state.service = service
    app.state.batcher = Batcher(service.batches.predict_micro_batch, PREDICTION_CHUNK_SIZE, settings.max_queued_spectra)
    app.state.predictor_cache = PredictorCache(service.calibrations)
    app.state.large_job_limiter = CapacityLimiter(settings.max_large_requests)
    # Reading a whole batch holds the GIL, so concurrent reads would add no throughput.
    app.state.batch_read_limiter = CapacityLimiter(1)

    for router in _ROUTERS:
        app.include_router(router)
    mount_web_page(app)
    register_exception_handlers(app)

    api_key = settings.api_key.get_secret_value() if settings.api_key else None
    app.add_middleware(PredictFastPathMiddleware, fastapi_app=app)
    app.add_middleware(AuthenticationMiddleware, api_key=api_key)
    app.add_middleware(AccessLogMiddleware)
    extend_openapi_schema(app)
    return app
