"""The `train`, `compare` and `analyze` commands, shared by the Python API and the command line."""
