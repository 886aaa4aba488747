"""Access logging: a request id, a log record and a latency metric for each request."""

import logging
import re
import sys
import time
from contextvars import ContextVar
from datetime import UTC, datetime
from functools import cache

import orjson
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from loamlight.core.ids import format_timestamp, generate_id
from loamlight.service.metrics import REQUEST_SECONDS

logger = logging.getLogger(__name__)

_REQUEST_ID: ContextVar[str | None] = ContextVar("request_id", default=None)
_REQUEST_ID_PATTERN = re.compile(rb"[\w.:-]{1,100}")
# Requests to these paths are logged only when they fail.
_MONITORING_PATHS = ("/healthz", "/readyz", "/metrics")

_get_latency_histogram = cache(REQUEST_SECONDS.labels)


class JsonLinesFormatter(logging.Formatter):
    """Formats a log record as one line of JSON, with the current request id and the record's `fields` attribute."""

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": format_timestamp(datetime.fromtimestamp(record.created, UTC)),
            "level": record.levelname.lower(),
            "message": record.getMessage().encode(errors="replace").decode(),
            "request_id": _REQUEST_ID.get(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            entry["traceback"] = self.formatException(record.exc_info)
        return orjson.dumps(entry).decode()


def configure_logging() -> None:
    """Disable unused log record attributes, and log JSON lines unless standard error is a terminal."""
    # No formatter prints the caller, thread or process, so skip looking them up (Logging HOWTO, "Optimization").
    logging._srcfile = None
    logging.logThreads = logging.logProcesses = logging.logMultiprocessing = False
    if not sys.stderr.isatty():
        for handler in logging.getLogger().handlers:
            handler.setFormatter(JsonLinesFormatter())


class AccessLogMiddleware:
    """Logs each request's method, route template, status code and duration, and sets `X-Request-ID` on the response.

    The query string, the body and all other headers are never logged.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        request_id = dict(scope["headers"]).get(b"x-request-id")
        if not request_id or not _REQUEST_ID_PATTERN.fullmatch(request_id):
            request_id = generate_id().encode()
        _REQUEST_ID.set(request_id.decode())
        start_time = time.perf_counter()
        status_code = 500

        async def send_with_headers(message: Message) -> None:
            nonlocal status_code
            if message["type"] == "http.response.start":
                status_code = message["status"]
                message["headers"] = [
                    *message["headers"],
                    (b"x-request-id", request_id),
                    (b"x-content-type-options", b"nosniff"),
                ]
            await send(message)

        try:
            await self._app(scope, receive, send_with_headers)
        finally:
            duration_seconds = time.perf_counter() - start_time
            # Labelling by route template instead of by path bounds the metric's cardinality.
            route_template = getattr(scope.get("route"), "path", "other")
            _get_latency_histogram(route_template, status_code).observe(duration_seconds)
            if route_template not in _MONITORING_PATHS or status_code >= 400:
                fields = {
                    "method": scope["method"],
                    "route": route_template,
                    "status": status_code,
                    "ms": round(1000 * duration_seconds, 2),
                }
                logger.info("%s %s %d", scope["method"], route_template, status_code, extra={"fields": fields})
