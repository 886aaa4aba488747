"""The paths and external dependencies of the test environment."""

import os
from pathlib import Path

import pytest

REPOSITORY_ROOT = Path(__file__).parents[2]
REFERENCE_DATA_DIRECTORY = Path(os.environ.get("REFERENCE_DATA", REPOSITORY_ROOT.parent / "shared" / "data"))


def require_dependency(dependency, description):
    """Return `dependency` if it is truthy. Otherwise skip the test, or fail it if the variable CI is set."""
    if not dependency:
        message = f"This test needs {description}."
        if os.environ.get("CI"):
            pytest.fail(message)
        pytest.skip(message)
    return dependency
