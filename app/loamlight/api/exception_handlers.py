"""Exception handlers. Their error responses name the cause and do not echo spectral data."""

import errno
import logging
from typing import Any, NotRequired

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.requests import ClientDisconnect
from typing_extensions import TypedDict

from loamlight.api.responses import create_json_response
from loamlight.core.errors import (
    ConflictError,
    LimitExceededError,
    LoamlightError,
    NotFoundError,
    ServiceOverloadedError,
)
from loamlight.lab.column_mapping import UnresolvedSheetError
from loamlight.storage.errors import TRANSIENT_DATABASE_ERRORS, get_driver_error_message

logger = logging.getLogger(__name__)


class FieldError(TypedDict):
    """A validation error of one request field. `loc` is the path to the field."""

    loc: list[str | int]
    msg: str
    type: str


class ErrorResponse(TypedDict):
    """An error. For a lab sheet, `questions` lists the ambiguous columns by header, and `problems` the other errors."""

    detail: str | list[FieldError]
    questions: NotRequired[dict[str, str]]
    problems: NotRequired[list[str]]


ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": ErrorResponse, "description": "The request is invalid. `detail` gives the cause"},
    503: {
        "model": ErrorResponse,
        "description": "The database is unavailable or the service is overloaded. Retry after `Retry-After` seconds",
    },
}
_STATUS_CODE_BY_ERROR_TYPE: dict[type[Exception], int] = {
    NotFoundError: 404,
    ConflictError: 409,
    LimitExceededError: 413,
}
_MAX_REPORTED_FIELD_ERRORS = 20
# A location can contain a JSON key from the request, which has no length limit.
_MAX_LOCATION_SEGMENT_LENGTH = 100
_RETRY_AFTER_SECONDS = 2


def create_unavailable_response(detail: str) -> Response:
    """Create a 503 response with a `Retry-After` header."""
    response = create_json_response({"detail": detail}, 503)
    response.headers["Retry-After"] = str(_RETRY_AFTER_SECONDS)
    return response


async def _handle_application_error(_request: Request, error: Exception) -> Response:
    if isinstance(error, ServiceOverloadedError):
        return create_unavailable_response(str(error))
    body: ErrorResponse = {"detail": str(error)}
    if isinstance(error, UnresolvedSheetError):
        body |= {"questions": error.questions, "problems": error.problems}
    return create_json_response(body, _STATUS_CODE_BY_ERROR_TYPE.get(type(error), 422))


async def _handle_validation_error(_request: Request, error: Exception) -> Response:
    assert isinstance(error, RequestValidationError)
    field_errors = [_build_field_error(details) for details in error.errors()[:_MAX_REPORTED_FIELD_ERRORS]]
    return create_json_response({"detail": field_errors}, 422)


def _build_field_error(details: dict[str, Any]) -> FieldError:
    """Convert one pydantic error to a `FieldError`, which omits the input value."""
    message = details["msg"]
    is_invalid_band_value = details["type"] == "float_type" and "values" in details["loc"]
    if details["type"] == "finite_number" or is_invalid_band_value:
        message = f"{message}. NaN and Infinity are not JSON: send null for a missing value."
    location = [
        segment[:_MAX_LOCATION_SEGMENT_LENGTH] if isinstance(segment, str) else segment for segment in details["loc"]
    ]
    return {"loc": location, "msg": message, "type": details["type"]}


async def _handle_database_error(_request: Request, error: Exception) -> Response:
    driver_message = get_driver_error_message(error)
    logger.error("The database failed: %s", driver_message)
    if "No space left" in driver_message or "disk is full" in driver_message:
        return create_unavailable_response("The database's disk is full. Free some space, then send the request again.")
    return create_unavailable_response("The database cannot be reached. Send the request again shortly.")


async def _handle_disk_full(_request: Request, error: Exception) -> Response:
    """Respond with 503 to ENOSPC, and re-raise any other OSError."""
    if getattr(error, "errno", None) != errno.ENOSPC:
        raise error
    return create_unavailable_response(
        "The disk that holds temporary upload files is full. Free some space, or send fewer files."
    )


async def _handle_client_disconnect(_request: Request, _error: Exception) -> Response:
    return Response(status_code=400)


def register_exception_handlers(app: FastAPI) -> None:
    """Map application, validation, disconnect, disk and database errors to HTTP responses."""
    app.add_exception_handler(LoamlightError, _handle_application_error)
    app.add_exception_handler(RequestValidationError, _handle_validation_error)
    app.add_exception_handler(ClientDisconnect, _handle_client_disconnect)
    app.add_exception_handler(OSError, _handle_disk_full)
    for error_type in TRANSIENT_DATABASE_ERRORS:
        app.add_exception_handler(error_type, _handle_database_error)
