"""An HTTP protocol with two limits that uvicorn lacks: a maximum header size and a timeout for stalled requests."""

import asyncio

from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

STALL_TIMEOUT_SECONDS = 20
_MIN_BYTES_PER_STALL_TIMEOUT = 1024
_MAX_HEADER_BYTES = 64 * 1024


class BoundedHttpProtocol(HttpToolsProtocol):
    """Closes the connection with 431 if a request's headers are too large, and with 408 if the request stalls."""

    _header_byte_count = 0
    _bytes_since_timer_start = 0
    _is_reading_request = False
    _is_reading_body = False
    _stall_timer: asyncio.TimerHandle | None = None

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if not self._is_reading_request or self.transport.is_closing():
            return
        self._bytes_since_timer_start += len(data)
        if not self._is_reading_body:
            self._header_byte_count += len(data)
            if self._header_byte_count > _MAX_HEADER_BYTES:
                self._reject_request(431, f"The URL and headers are over {_MAX_HEADER_BYTES:,} bytes.")
        if not self._stall_timer or self._bytes_since_timer_start >= _MIN_BYTES_PER_STALL_TIMEOUT:
            self._restart_stall_timer()

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._is_reading_request = True
        self._header_byte_count = 0

    def on_headers_complete(self) -> None:
        self._is_reading_body = True
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        super().on_message_complete()
        self._is_reading_request = False
        self._is_reading_body = False
        self._cancel_stall_timer()

    def connection_lost(self, exc: Exception | None) -> None:
        self._cancel_stall_timer()
        super().connection_lost(exc)

    def _cancel_stall_timer(self) -> None:
        if self._stall_timer:
            self._stall_timer.cancel()
        self._stall_timer = None
        self._bytes_since_timer_start = 0

    def _restart_stall_timer(self) -> None:
        self._cancel_stall_timer()
        self._stall_timer = self.loop.call_later(STALL_TIMEOUT_SECONDS, self._handle_stall_timeout)

    def _handle_stall_timeout(self) -> None:
        if self.flow.read_paused:
            # The server paused reading for flow control, so the client did not cause the stall.
            self._restart_stall_timer()
        else:
            self._reject_request(
                408,
                f"The request timed out: under {_MIN_BYTES_PER_STALL_TIMEOUT:,} bytes arrived in "
                f"{STALL_TIMEOUT_SECONDS} s. Send it again.",
            )

    def _reject_request(self, status_code: int, detail: str) -> None:
        """Send an error unless a response has started, and close the connection. `detail` is not JSON-escaped."""
        body = f'{{"detail":"{detail}"}}'.encode()
        headers = b"content-type: application/json\r\ncontent-length: %d\r\nconnection: close\r\n\r\n" % len(body)
        if not (self._is_reading_body and self.cycle.response_started):
            self.transport.write(STATUS_LINE[status_code] + headers + body)
        self.transport.close()
