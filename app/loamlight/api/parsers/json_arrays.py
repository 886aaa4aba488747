"""JSON validation that parses each spectrum's `values` into a NumPy array, without a Python object per number.

A `values` field that is not a flat list of numbers stays in the JSON, so pydantic reports every validation error.
"""

from functools import cache
from typing import Any, TypeVar

import msgspec
import numpy as np
import simdjson
from pydantic import BaseModel

from loamlight.core.arrays import Float64Array

SchemaT = TypeVar("SchemaT", bound=BaseModel)

_RawFields = dict[str, msgspec.Raw]
_EMPTY_JSON_LIST = msgspec.Raw(b"[]")


def validate_body_json(body_json: bytes, schema: type[SchemaT]) -> SchemaT:
    """Validate a request body against `schema`. Each spectrum's numeric `values` become a float64 array."""
    if "spectra" not in schema.model_fields:
        return schema.model_validate_json(body_json)
    try:
        raw_body = _get_shallow_decoder(schema).decode(body_json)
    except msgspec.DecodeError:
        return schema.model_validate_json(body_json)
    value_arrays = [*map(_extract_values, raw_body.spectra)]
    body: Any = schema.model_validate_json(msgspec.json.encode(raw_body))
    for spectrum, values in zip(body.spectra, value_arrays, strict=True):
        _restore_values(spectrum, values)
    return body


def validate_spectrum_json(spectrum_json: bytes, schema: type[SchemaT]) -> SchemaT:
    """Validate one spectrum against `schema`. Numeric `values` become a float64 array."""
    try:
        raw_fields = msgspec.json.decode(spectrum_json, type=_RawFields)
    except msgspec.DecodeError:
        return schema.model_validate_json(spectrum_json)
    values = _extract_values(raw_fields)
    spectrum = schema.model_validate_json(msgspec.json.encode(raw_fields))
    _restore_values(spectrum, values)
    return spectrum


@cache
def _get_shallow_decoder(schema: type[BaseModel]) -> msgspec.json.Decoder[Any]:
    """Return a decoder that splits a body and each of its `spectra` into fields, and leaves those as raw JSON."""
    other_fields = [(name, msgspec.Raw, msgspec.UNSET) for name in schema.model_fields if name != "spectra"]
    body_type = msgspec.defstruct("RawBody", [("spectra", list[_RawFields]), *other_fields], forbid_unknown_fields=True)
    return msgspec.json.Decoder(body_type)


def _extract_values(raw_fields: _RawFields) -> Float64Array | None:
    """Parse `raw_fields["values"]` and replace it with `[]`. Return None if it is not a flat list of numbers."""
    values_json = bytes(raw_fields.get("values", b""))
    # simdjson's `as_buffer` would silently flatten nested lists.
    if not values_json.startswith(b"[") or values_json.find(b"[", 1) > 0:
        return None
    try:
        json_array: Any = simdjson.Parser().parse(values_json)
        values = np.frombuffer(json_array.as_buffer(of_type="d"))
    except (TypeError, ValueError, RuntimeError):
        return None
    raw_fields["values"] = _EMPTY_JSON_LIST
    return values


def _restore_values(spectrum: Any, values: Float64Array | None) -> None:
    if values is not None:
        spectrum.values = values
