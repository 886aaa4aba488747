"""Paths of the shipped model bundles and the database migrations."""

from pathlib import Path

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
# In a wheel, both directories are inside the package. In a checkout, they are in the repository root.
_RESOURCE_ROOT = _PACKAGE_DIRECTORY if (_PACKAGE_DIRECTORY / "migrations").is_dir() else _PACKAGE_DIRECTORY.parents[1]

SHIPPED_MODELS_DIRECTORY = _RESOURCE_ROOT / "models_store"
MIGRATIONS_DIRECTORY = _RESOURCE_ROOT / "migrations"
