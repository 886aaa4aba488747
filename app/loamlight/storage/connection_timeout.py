"""A Postgres connection that times out on an unresponsive server, but not on a slow query.

The operating system of a hung server still acknowledges packets, so TCP timeouts do not fire, and `statement_timeout`
is enforced by the server itself.
"""

import time
from collections.abc import Generator
from typing import Any

import psycopg
from psycopg.errors import ConnectionTimeout

_HEALTH_CHECK_INTERVAL_SECONDS = 2
_HEALTH_CHECK_TIMEOUT_SECONDS = 2
_MAX_QUERY_SECONDS = 900


class HealthCheckedConnection(psycopg.Connection[Any]):
    """Checks the server's health over a second connection while it waits for a query's response."""

    def wait(self, gen: Any, *args: Any, **kwargs: Any) -> Any:
        """Run psycopg's I/O generator `gen`. Raises `OperationalError` if the server stops responding."""
        return super().wait(self._wrap_with_health_checks(gen), *args, **kwargs)

    def _wrap_with_health_checks(self, operation: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        """Delegate to `operation`, and check the server every `_HEALTH_CHECK_INTERVAL_SECONDS` while it waits.

        While the socket is idle, psycopg's wait loop sends an empty `ready_events` about ten times a second.
        """
        start_time = last_check_time = time.monotonic()
        ready_events = None
        while True:
            try:
                ready_events = yield operation.send(ready_events)
            except StopIteration as stop:
                return stop.value
            now = time.monotonic()
            if not ready_events and now - last_check_time > _HEALTH_CHECK_INTERVAL_SECONDS:
                if now - start_time > _MAX_QUERY_SECONDS or not self._is_server_responsive():
                    self.close()
                    raise psycopg.OperationalError("the server has stopped responding")
                last_check_time = time.monotonic()

    def _is_server_responsive(self) -> bool:
        """Try a new connection. A rejection, such as "too many connections", also counts as a response."""
        try:
            psycopg.connect(
                self.info.dsn, password=self.info.password, connect_timeout=_HEALTH_CHECK_TIMEOUT_SECONDS
            ).close()
        except psycopg.OperationalError as error:
            return not isinstance(error, ConnectionTimeout)
        return True
