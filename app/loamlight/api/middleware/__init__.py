"""ASGI middleware: authentication, the access log and the prediction fast path."""
