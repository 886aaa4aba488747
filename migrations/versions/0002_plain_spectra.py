"""Spectra do not compress, so Postgres need not try."""

from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    if op.get_bind().dialect.name == "postgresql":
        op.execute("ALTER TABLE scans ALTER reflectance SET STORAGE EXTERNAL")
