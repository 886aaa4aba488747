"""The public Python API, which `loamlight` re-exports. It needs no server, database or torch."""
