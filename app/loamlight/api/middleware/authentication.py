"""Access control: bearer authentication if an API key is set, and loopback-only access otherwise."""

import ipaddress
import secrets
from functools import lru_cache

from starlette.types import ASGIApp, Receive, Scope, Send

from loamlight.api.responses import create_json_response

# These paths expose no user data. The web page and `/docs` prompt for the API key after they load.
_PUBLIC_PATHS = frozenset(["/", "/healthz", "/readyz", "/docs", "/openapi.json"])
_PUBLIC_PATH_PREFIXES = ("/static/", "/static-offline-docs/", "/v1/examples/")


@lru_cache(maxsize=64)
def is_loopback(host: str) -> bool:
    """Return whether `host` is "localhost" or a loopback IP address, including bracketed and IPv4-mapped IPv6."""
    try:
        address = ipaddress.ip_address(host.strip("[]"))
    except ValueError:
        return host.lower() == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


class AuthenticationMiddleware:
    """Responds with 401 if a request lacks `api_key`, or, if that is None, with 403 to a remote or cross-site one."""

    def __init__(self, app: ASGIApp, api_key: str | None) -> None:
        self._app = app
        self._api_key = api_key.encode() if api_key else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_protected = (
            scope["type"] == "http"
            and scope["path"] not in _PUBLIC_PATHS
            and not scope["path"].startswith(_PUBLIC_PATH_PREFIXES)
        )
        rejection_reason = self._get_rejection_reason(scope) if is_protected else None
        if rejection_reason is None:
            await self._app(scope, receive, send)
            return
        response = create_json_response({"detail": rejection_reason}, 401 if self._api_key else 403)
        if self._api_key:
            response.headers["WWW-Authenticate"] = "Bearer"
        await response(scope, receive, send)

    def _get_rejection_reason(self, scope: Scope) -> str | None:
        # Reversed, so that the first occurrence of a repeated header takes precedence.
        headers: dict[bytes, bytes] = dict(reversed(scope["headers"]))
        if self._api_key:
            scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
            if scheme.lower() == b"bearer" and secrets.compare_digest(token.strip(), self._api_key):
                return None
            return "The API key is missing or wrong. Send it as `Authorization: Bearer KEY`."

        # Checking the Host header prevents DNS rebinding.
        host = headers.get(b"host", b"")
        server_address = (scope.get("server") or [""])[0]
        if not (is_loopback(_strip_port(host).decode("latin-1")) and is_loopback(server_address)):
            return "Without LOAMLIGHT_API_KEY, the service accepts requests only at localhost or 127.0.0.1."

        # Checking the Origin and Sec-Fetch-Site headers prevents cross-site request forgery.
        is_cross_origin = headers.get(b"origin") not in (None, b"http://" + host, b"https://" + host)
        if is_cross_origin or headers.get(b"sec-fetch-site") == b"cross-site":
            return "Without LOAMLIGHT_API_KEY, the service rejects cross-origin requests from other web sites."
        return None


def _strip_port(host: bytes) -> bytes:
    if host.endswith(b"]"):  # An IPv6 literal without a port.
        return host
    return host.rpartition(b":")[0] or host
