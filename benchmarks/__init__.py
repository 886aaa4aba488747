"""Benchmarks, run from the repository root as `python -m benchmarks.NAME`. Their results are published in docs/."""
