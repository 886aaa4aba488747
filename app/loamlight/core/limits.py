"""Size limits for one request."""

from typing import Literal

from pydantic import BaseModel, PositiveInt

from loamlight.core.errors import LimitExceededError
from loamlight.core.streams import count_matching_bytes

LimitName = Literal["max_spectra", "max_bands", "max_json_bytes", "max_json_values", "max_upload_bytes", "max_cells"]

_LIMIT_DESCRIPTIONS: dict[LimitName, str] = {
    "max_spectra": "spectra or files",
    "max_bands": "bands per spectrum",
    "max_json_bytes": "bytes of JSON",
    "max_json_values": "values in JSON, where a list or an object counts as ten",
    "max_upload_bytes": "bytes per upload, compressed or uncompressed",
    "max_cells": "cells per upload, where text cells and tables with one column per sample have a higher weight",
}
# The number of values that a JSON array or object counts as.
_JSON_CONTAINER_WEIGHT = 10


class Limits(BaseModel):
    """Upper bounds on the size of one request."""

    max_spectra: PositiveInt = 20_000
    max_bands: PositiveInt = 20_000
    max_json_bytes: PositiveInt = 128 * 2**20
    max_json_values: PositiveInt = 24_000_000
    max_upload_bytes: PositiveInt = 2**30
    max_cells: PositiveInt = 150_000_000

    def enforce(self, limit_name: LimitName, amount: int) -> None:
        """Raise `LimitExceededError` if `amount` exceeds the limit `limit_name`."""
        maximum = getattr(self, limit_name)
        if amount > maximum:
            raise LimitExceededError(
                f"The request is over the limit of {maximum:,} {_LIMIT_DESCRIPTIONS[limit_name]}. Split it, or raise "
                f"LOAMLIGHT_{limit_name.upper()}."
            )

    def enforce_json_limits(self, body: bytes) -> None:
        """Enforce `max_json_bytes` and `max_json_values` on an unparsed JSON `body`.

        A parsed value or container takes at least 60 bytes regardless of its length, so size alone is not a bound.
        """
        self.enforce("max_json_bytes", len(body))
        comma_count = count_matching_bytes(body, b",")
        container_count = count_matching_bytes(body, b"[{")
        self.enforce("max_json_values", comma_count + _JSON_CONTAINER_WEIGHT * container_count)


DEFAULT_LIMITS = Limits()
NO_LIMITS = Limits.model_validate(dict.fromkeys(_LIMIT_DESCRIPTIONS, 10**15))
"""For a single-user process that reads local files."""
