"""Response serialisation with orjson. Routes declare `response_model` for OpenAPI only: responses are not validated.

A large batch is held and sent as chunks of serialised JSON. As dicts or as one string, 20,000 results need 1.5 times
the peak memory.
"""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

import orjson
from fastapi import Response
from fastapi.responses import StreamingResponse

_RESULTS_PER_CHUNK = 128
_JSON_MEDIA_TYPE = "application/json"


def create_json_response(content: Any, status_code: int = 200) -> Response:
    """Serialise the dict `content`, whose `results` may be a list of dicts or the output of `serialize_result_chunks`.

    Several chunks of results are streamed, because joining them would block the event loop.
    """
    results = content.get("results")
    if not results or (len(results) <= _RESULTS_PER_CHUNK and not isinstance(results[0], bytes)):
        return Response(_serialize_json(content), status_code, media_type=_JSON_MEDIA_TYPE)

    result_chunks = results if isinstance(results[0], bytes) else serialize_result_chunks(results)
    envelope = _serialize_json({name: value for name, value in content.items() if name != "results"})
    # Splice `results` in as the last key: drop the envelope's closing brace and the first chunk's leading comma.
    body_chunks = [b'%b,"results":[%b' % (envelope[:-1], result_chunks[0][1:]), *result_chunks[1:], b"]}"]
    if len(result_chunks) == 1:
        return Response(b"".join(body_chunks), status_code, media_type=_JSON_MEDIA_TYPE)

    async def stream_body_chunks() -> AsyncIterator[bytes]:
        for chunk in body_chunks:
            yield chunk
            await asyncio.sleep(0)

    headers = {"Content-Length": str(sum(map(len, body_chunks)))}
    return StreamingResponse(stream_body_chunks(), status_code, headers, _JSON_MEDIA_TYPE)


def serialize_result_chunks(results: list[Any]) -> list[bytes]:
    """Serialise `results` as fragments of a JSON array, each with a leading comma and without brackets.

    The fragments take less memory than dicts, and are much faster to deallocate.
    """
    chunks = (results[start : start + _RESULTS_PER_CHUNK] for start in range(0, len(results), _RESULTS_PER_CHUNK))
    return [b"," + _serialize_json(chunk)[1:-1] for chunk in chunks]


def _serialize_json(content: Any) -> bytes:
    return orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY)


def create_page_response(items_key: str, items: list[Any], id_key: str, limit: int) -> Response:
    """Create one page of a list, with the last item's `id_key` value as `next`, or null on the last page.

    Pass up to `limit + 1` items. The extra item only signals that another page exists.
    """
    next_id = items[limit - 1][id_key] if len(items) > limit else None
    return create_json_response({items_key: items[:limit], "next": next_id})


def create_attachment_response(content: bytes, media_type: str, file_name: str) -> Response:
    """Create a file download. `file_name` is not escaped, so it must not contain user input."""
    headers = {"Content-Disposition": f'attachment; filename="{file_name}"'}
    return Response(content, media_type=media_type, headers=headers)
