"""Backends that execute a command either in this process or on a running service over HTTP."""
