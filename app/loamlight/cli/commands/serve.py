"""`loamlight serve`: run the HTTP service in one process, or in several under gunicorn."""

import gc
import logging
import os
import shutil
import sys
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from typing import Any

from loamlight.cli.exit_status import EXIT_SUCCESS
from loamlight.core.errors import LoamlightError
from loamlight.models.onnx_runtime import get_cuda_unavailable_reason
from loamlight.service.settings import METRICS_DIRECTORY_ENV_VAR, Settings, load_settings

logger = logging.getLogger(__name__)

_MAX_DEFAULT_WORKER_COUNT = 4
# At the default of 5 ms, a thread that processes an upload holds the GIL long enough to delay small requests.
_THREAD_SWITCH_INTERVAL_SECONDS = 0.0005
_UVICORN_OPTIONS: dict[str, Any] = {
    "log_config": None,
    "log_level": "info",
    "access_log": False,
    "ws": "none",
    "server_header": False,
}


def run_serve(arguments: Namespace) -> int:
    """Serve the API and the web page on `--host` and `--port` until SIGTERM or SIGINT."""
    settings = load_settings(Settings)
    worker_count = _resolve_worker_count(settings)
    with _enable_multiprocess_metrics() if worker_count > 1 else nullcontext():
        _run_server(settings.model_copy(update={"workers": worker_count}), arguments.host, arguments.port, worker_count)
    return EXIT_SUCCESS


def _resolve_worker_count(settings: Settings) -> int:
    """Return the number of worker processes. Raise LoamlightError if `settings.workers` is above 1 but unsupported."""
    # CUDA and PyTorch's threads are not fork-safe, and SQLite allows only one writer.
    can_fork_workers = (
        sys.platform == "linux"
        and settings.database_url.get_secret_value().startswith("postgres")
        and settings.runtime == "onnx"
        and (settings.device == "cpu" or get_cuda_unavailable_reason())
    )
    if can_fork_workers:
        return settings.workers or min(len(os.sched_getaffinity(0)), _MAX_DEFAULT_WORKER_COUNT)
    if (settings.workers or 1) > 1:
        raise LoamlightError(
            "LOAMLIGHT_WORKERS above 1 needs Linux, Postgres and the ONNX runtime on the CPU. Run replicas instead."
        )
    return 1


@contextmanager
def _enable_multiprocess_metrics() -> Iterator[None]:
    """Set a temporary Prometheus multiprocess directory. Metrics defined in this context are summed over workers."""
    # Prefer shared memory to the disk that spools uploads: writing to a memory-mapped file on a full disk kills the
    # process.
    parent_directory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    master_pid = os.getpid()
    metrics_directory = tempfile.mkdtemp(prefix="loamlight-", dir=parent_directory)
    os.environ[METRICS_DIRECTORY_ENV_VAR] = metrics_directory
    try:
        yield
    finally:
        # Forked workers also run this block when they exit.
        if os.getpid() == master_pid:
            shutil.rmtree(metrics_directory)


def _run_server(settings: Settings, host: str, port: int, worker_count: int) -> None:
    # Almost all objects that imports and model loading create live until exit. Disabling the garbage collector until
    # `gc.freeze()` means that it never traverses them.
    gc.disable()
    import uvicorn

    from loamlight.api.application import create_app
    from loamlight.api.http_protocol import BoundedHttpProtocol
    from loamlight.api.middleware.access_log import configure_logging
    from loamlight.api.middleware.authentication import is_loopback
    from loamlight.service.container import ServiceContainer

    if not settings.api_key and not is_loopback(host):
        raise LoamlightError(f"--host {host!r} is not a loopback address, so set LOAMLIGHT_API_KEY to a long secret.")
    configure_logging()
    with closing(ServiceContainer(settings)) as service:
        for model in service.models:
            logger.info(
                "Model %s@%s runs on %s with %s.", model.name, model.version, model.runtime.device, settings.runtime
            )
        logger.info("Predictions are logged to %s.", service.database)
        uvicorn_options: dict[str, Any] = _UVICORN_OPTIONS | {"http": BoundedHttpProtocol}
        config = uvicorn.Config(create_app(service), host, port, **uvicorn_options)
        config.load()
        sys.setswitchinterval(_THREAD_SWITCH_INTERVAL_SECONDS)
        gc.freeze()
        gc.enable()
        if worker_count == 1:
            with suppress(KeyboardInterrupt):
                uvicorn.Server(config).run()
            return
        # Close the database connections before forking, because processes must not share one.
        service.close()
        from loamlight.cli.gunicorn_app import run_gunicorn_workers

        run_gunicorn_workers(config, uvicorn_options, worker_count)
