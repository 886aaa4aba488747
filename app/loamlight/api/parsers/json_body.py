"""Parsing of a JSON request body into its pydantic model.

A large body is parsed one spectrum at a time. Parsed in one call, it would take up to 2 GB as Python objects and hold
the GIL for seconds, which would block every small request.
"""

import codecs
from typing import Any, get_args

import msgspec
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError

from loamlight.api.parsers.json_arrays import SchemaT, validate_body_json, validate_spectrum_json
from loamlight.core.arrays import to_float32_array
from loamlight.core.errors import LimitExceededError
from loamlight.core.limits import Limits
from loamlight.core.streams import count_matching_bytes

MAX_SMALL_BODY_BYTES = 256 * 1024

# Allowed in addition to `max_bands`, both in one spectrum and in the fields outside `spectra`.
_MAX_EXTRA_VALUES_PER_SECTION = 100_000
# Summed over all spectra. Every JSON value that is not a band value counts.
_MAX_METADATA_VALUES = 4_000_000
_MAX_DECODE_ERROR_LENGTH = 200
_NON_FINITE_HINT = "NaN and Infinity are not JSON: send null for a missing value."


class _RawSpectraBody(msgspec.Struct):
    spectra: list[msgspec.Raw] = []


def parse_json_body(data: bytes, schema: type[SchemaT], limits: Limits) -> SchemaT:
    """Parse and validate `data` against `schema`.

    Raises RequestValidationError for invalid JSON or fields, and LimitExceededError for a body that exceeds `limits`.
    """
    # Windows PowerShell writes a UTF-8 byte order mark.
    data = data.removeprefix(codecs.BOM_UTF8)
    try:
        if len(data) <= MAX_SMALL_BODY_BYTES:
            return validate_body_json(data, schema)
        return _parse_large_body(data, schema, limits)
    except ValidationError as error:
        raise to_request_validation_error(error, "body") from None
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        message = f"{str(error)[:_MAX_DECODE_ERROR_LENGTH]}. {_NON_FINITE_HINT}"
        raise RequestValidationError([{"loc": ("body",), "msg": message, "type": "json_invalid"}]) from None


def _parse_large_body(data: bytes, schema: type[SchemaT], limits: Limits) -> SchemaT:
    """Parse `data` one spectrum at a time, and enforce each value count limit before parsing that section."""
    limits.enforce_json_limits(data)
    spectra_field = schema.model_fields.get("spectra")
    raw_spectra = msgspec.json.decode(data, type=_RawSpectraBody).spectra if spectra_field else []
    limits.enforce("max_spectra", len(raw_spectra))

    max_section_values = limits.max_bands + _MAX_EXTRA_VALUES_PER_SECTION
    spectra = []
    metadata_value_count = 0
    remaining_value_count = _count_json_values(data)
    for index, spectrum_json in enumerate(map(bytes, raw_spectra)):
        assert spectra_field
        value_count = _count_json_values(spectrum_json)
        _enforce_value_limit(value_count, max_section_values, "in one spectrum")
        (spectrum_schema,) = get_args(spectra_field.annotation)
        try:
            spectrum = validate_spectrum_json(spectrum_json, spectrum_schema)
        except ValidationError as error:
            raise to_request_validation_error(error, "body", "spectra", index) from None
        spectrum.values = to_float32_array(spectrum.values)
        spectra.append(spectrum)
        metadata_value_count += value_count - len(spectrum.values)
        remaining_value_count -= value_count + 1  # The spectrum object is itself one value.
        _enforce_value_limit(metadata_value_count, _MAX_METADATA_VALUES, "of metadata")
    _enforce_value_limit(remaining_value_count, max_section_values, "outside its spectra")

    raw_fields = msgspec.json.decode(data, type=dict[str, msgspec.Raw])
    fields: dict[str, Any] = {
        name: spectra if spectra_field and name == "spectra" else msgspec.json.decode(raw_value)
        for name, raw_value in raw_fields.items()
    }
    return schema.model_validate(fields)


def _count_json_values(json_text: bytes) -> int:
    """Return an upper bound on the number of nested values: the count of commas and opening brackets."""
    return count_matching_bytes(json_text, b",[{")


def _enforce_value_limit(value_count: int, max_count: int, section_description: str) -> None:
    if value_count > max_count:
        raise LimitExceededError(f"The request has over {max_count:,} values {section_description}. Split it.")


def to_request_validation_error(error: ValidationError, *location_prefix: str | int) -> RequestValidationError:
    """Convert a pydantic error to FastAPI's, prepending `location_prefix` to each location and omitting the input."""
    return RequestValidationError(
        [details | {"loc": (*location_prefix, *details["loc"])} for details in error.errors(include_input=False)]
    )
