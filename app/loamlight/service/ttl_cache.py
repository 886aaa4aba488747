"""A short-lived cache for database state that every prediction needs and that another replica may change."""

import time
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

ValueT = TypeVar("ValueT")

_TTL_SECONDS = 0.25


class _CacheEntry(NamedTuple, Generic[ValueT]):
    load_time: float
    value: ValueT


class TtlCache(Generic[ValueT]):
    """Caches one value for `_TTL_SECONDS`, which saves small requests a database query each."""

    def __init__(self, load_value: Callable[[], ValueT]) -> None:
        self._load_value = load_value
        self._entry: _CacheEntry[ValueT] | None = None

    def get(self) -> ValueT:
        """Return the cached value, reloading it first if it has expired."""
        now = time.monotonic()
        entry = self._entry
        if entry is None or now - entry.load_time > _TTL_SECONDS:
            entry = self._entry = _CacheEntry(now, self._load_value())
        return entry.value

    @staticmethod
    def wait_for_replicas() -> None:
        """Sleep for one TTL. Call this before acknowledging a change, so that every replica then sees the change."""
        time.sleep(_TTL_SECONDS)
