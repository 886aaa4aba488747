"""Streaming of request bodies with size limits.

FastAPI's own body handling would parse each spectrum twice, load a large body into memory before a concurrency slot is
free, and not name the limit that a body exceeds.
"""

import math
import tempfile
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

from fastapi import Depends, Request
from starlette.concurrency import run_in_threadpool

from loamlight.api.dependencies import SettingsDep, get_large_job_limiter
from loamlight.api.parsers.json_arrays import SchemaT
from loamlight.api.parsers.json_body import parse_json_body
from loamlight.core.limits import LimitName, Limits
from loamlight.core.streams import to_rewound_stream

# Both the size above which a spooled body moves to disk and the minimum size of each write.
_SPOOL_CHUNK_BYTES = 2**20


async def stream_body_with_limit(request: Request, limits: Limits, limit_name: LimitName) -> AsyncIterator[bytes]:
    """Yield the body's chunks. Raise LimitExceededError once `Content-Length` or the byte count exceeds the limit."""
    content_length = request.headers.get("content-length", "")
    limits.enforce(limit_name, int(content_length) if content_length.isdecimal() else 0)
    byte_count = 0
    async for chunk in request.stream():
        byte_count += len(chunk)
        limits.enforce(limit_name, byte_count)
        yield chunk


async def read_stream(stream: AsyncIterator[bytes], min_bytes: float = math.inf) -> bytes:
    """Read whole chunks from `stream` until they total at least `min_bytes` or the stream ends."""
    chunks = []
    byte_count = 0
    async for chunk in stream:
        chunks.append(chunk)
        byte_count += len(chunk)
        if byte_count >= min_bytes:
            break
    return b"".join(chunks)


@asynccontextmanager
async def spool_body_and_acquire_slot(
    request: Request, body_prefix: bytes, stream: AsyncIterator[bytes]
) -> AsyncIterator[Callable[[], bytes]]:
    """Spool `body_prefix` and `stream` to a temporary file, acquire a large-job slot, and yield a body reader.

    Spooling comes first so that a slow client holds no slot and a queued request keeps no large body in memory.
    """
    with tempfile.SpooledTemporaryFile(_SPOOL_CHUNK_BYTES) as spool:
        spool.write(body_prefix)
        while chunk := await read_stream(stream, _SPOOL_CHUNK_BYTES):
            await run_in_threadpool(spool.write, chunk)
        async with get_large_job_limiter(request):
            yield lambda: to_rewound_stream(spool).read()


def create_json_body_dependency(schema: type[SchemaT], *, is_optional: bool = False) -> Any:
    """Create a dependency that yields the body as `schema` and holds a large-job slot while the route function runs.

    If `is_optional` is true, an empty body is parsed as `{}`.
    """
    default_body = b"{}" if is_optional else b""

    async def receive_json_body(request: Request, limits: SettingsDep) -> AsyncIterator[SchemaT]:
        stream = stream_body_with_limit(request, limits, "max_json_bytes")
        async with spool_body_and_acquire_slot(request, b"", stream) as read_body:
            yield await run_in_threadpool(lambda: parse_json_body(read_body() or default_body, schema, limits))

    return Depends(receive_json_body, scope="function")
