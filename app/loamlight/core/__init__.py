"""Primitives that every layer uses: errors, messages, limits, ids, array types and concurrency."""
