"""Serve the web page and its static files. The page loads nothing from other hosts."""

import hashlib
import mimetypes
from base64 import b64encode
from pathlib import Path

from fastapi import FastAPI, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from starlette.types import Scope

from loamlight.exports.report import REPORT_CSS

_STATIC_DIRECTORY = Path(__file__).parent / "static"
_MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml", ".html": "text/html"}
# The report preview is a `srcdoc` iframe that inherits the page's policy, which must allow the report's inline CSS.
_REPORT_CSS_SHA256 = b64encode(hashlib.sha256(REPORT_CSS.encode()).digest()).decode()

CONTENT_SECURITY_POLICY = (
    f"default-src 'self'; style-src 'self' 'sha256-{_REPORT_CSS_SHA256}'; img-src 'self' blob: data:; "
    "frame-ancestors 'none'; base-uri 'none'"
)


def mount_web_page(app: FastAPI) -> None:
    """Serve `index.html` at `/` and the page's other files under `/static`."""
    # On Windows, `mimetypes` reads the registry, which may map `.js` to `text/plain`. Browsers reject such modules.
    for extension, media_type in _MEDIA_TYPES.items():
        mimetypes.add_type(media_type, extension)

    @app.get("/", include_in_schema=False)
    def get_index_page() -> FileResponse:
        headers = {"Content-Security-Policy": CONTENT_SECURITY_POLICY, "Cache-Control": "no-cache"}
        return FileResponse(_STATIC_DIRECTORY / "index.html", headers=headers)

    app.mount("/static", _NoCacheStaticFiles(directory=_STATIC_DIRECTORY))


class _NoCacheStaticFiles(StaticFiles):
    """Static files that browsers must revalidate, so that cached and new scripts are never mixed after an upgrade."""

    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers["Cache-Control"] = "no-cache"
        return response
