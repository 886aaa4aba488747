"""The fast path for `POST /v1/predict`.

It bypasses FastAPI's routing and dependency injection, which add one sixth to the cost of a small request.
"""

from fastapi import FastAPI, Request
from fastapi.routing import APIRoute
from starlette.middleware.exceptions import ExceptionMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from loamlight.api.dependencies import IDEMPOTENCY_KEY_HEADER, MAX_IDEMPOTENCY_KEY_LENGTH
from loamlight.api.routes import predictions

_PREDICT_ROUTE = next(
    route
    for route in predictions.router.routes
    if isinstance(route, APIRoute) and route.endpoint is predictions.predict_spectra
)


class PredictFastPathMiddleware:
    """Calls `predict_spectra` directly. A request with an invalid parameter falls through to FastAPI's validation."""

    def __init__(self, app: ASGIApp, fastapi_app: FastAPI) -> None:
        self._app = app
        self._service = fastapi_app.state.service
        self._fast_path_app = ExceptionMiddleware(self._handle_predict_request, fastapi_app.exception_handlers)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("path") == _PREDICT_ROUTE.path and scope.get("method") == "POST":
            await self._fast_path_app(scope, receive, send)
        else:
            await self._app(scope, receive, send)

    async def _handle_predict_request(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        idempotency_key = request.headers.get(IDEMPOTENCY_KEY_HEADER)
        if len(idempotency_key or "") > MAX_IDEMPOTENCY_KEY_LENGTH:
            await self._app(scope, receive, send)
            return
        # AccessLogMiddleware reads the route template from the scope.
        scope["route"] = _PREDICT_ROUTE
        response = await predictions.predict_spectra(request, self._service, idempotency_key)
        await response(scope, receive, send)
