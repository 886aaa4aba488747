"""The HTTP interface: the FastAPI application with its routes, request schemas, parsers and middleware."""
