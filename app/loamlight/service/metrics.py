"""The Prometheus metrics at `/metrics`. They are summed over one server's workers, but not over replicas."""

import os

from prometheus_client import REGISTRY, CollectorRegistry, Counter, Histogram, generate_latest, multiprocess

from loamlight.service.settings import METRICS_DIRECTORY_ENV_VAR

_DURATION_BUCKETS_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30, 120)

REQUEST_SECONDS = Histogram(
    "loamlight_request_seconds",
    "Time from the start of a request to the end of its response",
    ["route", "status"],
    buckets=_DURATION_BUCKETS_SECONDS,
)
QUEUE_SECONDS = Histogram(
    "loamlight_queue_seconds",
    "Time that a small request waits in the batching queue",
    buckets=_DURATION_BUCKETS_SECONDS,
)
COMPUTE_SECONDS = Histogram(
    "loamlight_compute_seconds", "Preprocessing and inference time per chunk", buckets=_DURATION_BUCKETS_SECONDS
)
COMMIT_SECONDS = Histogram(
    "loamlight_commit_seconds", "Time to write a chunk to the prediction log", buckets=_DURATION_BUCKETS_SECONDS
)
COMPUTE_BATCH_SIZE = Histogram(
    "loamlight_batch_size", "Samples computed together", buckets=(1, 2, 4, 8, 16, 32, 64, 128, 256)
)
RESULTS_TOTAL = Counter("loamlight_results", "Results logged", ["status"])
FAILED_CHECKS_TOTAL = Counter("loamlight_failed_checks", "Batches logged with a failed check of the instrument")


def render_metrics() -> bytes:
    """Render the metrics in Prometheus's text format, aggregated over all workers in multiprocess mode."""
    if METRICS_DIRECTORY_ENV_VAR not in os.environ:
        return generate_latest(REGISTRY)
    registry = CollectorRegistry()
    multiprocess.MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    return generate_latest(registry)
