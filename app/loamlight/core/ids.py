"""Ids and timestamps for results and stored records."""

import random
import time
from datetime import MAXYEAR, MINYEAR, UTC, datetime

ID_PATTERN = r"^[0-9a-f]{32}$"
# Postgres cannot store a NUL character in text.
NO_NUL_PATTERN = r"^[^\x00]*$"


def generate_id() -> str:
    """Return a random 32-digit hexadecimal id that sorts by creation time. It is not cryptographically secure."""
    return f"{time.time_ns() << 64 | random.getrandbits(64):032x}"


def format_timestamp(timestamp: datetime | None = None) -> str:
    """Format `timestamp`, by default the current UTC time, as ISO 8601 with milliseconds."""
    return (timestamp or datetime.now(UTC)).isoformat(timespec="milliseconds")


def to_utc(timestamp: datetime) -> datetime:
    """Convert `timestamp` to UTC. A naive datetime is interpreted as UTC."""
    # The conversion can overflow in years 1 and 9999. No record has such a date, so the offset is ignored there.
    if timestamp.tzinfo and MINYEAR < timestamp.year < MAXYEAR:
        return timestamp.astimezone(UTC)
    return timestamp.replace(tzinfo=UTC)
