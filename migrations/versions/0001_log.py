"""The log and the calibrations."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

ID = sa.String(32).with_variant(sa.String(32, collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "batches",
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("model_name", sa.Text(), nullable=False),
        sa.Column("model_version", sa.Text(), nullable=False),
        sa.Column("calibration_id", ID),
        sa.Column("methods", sa.JSON(), nullable=False),
        sa.Column("complete", sa.Boolean(), nullable=False),
        sa.Column("ok", sa.Integer(), nullable=False),
        sa.Column("unfamiliar", sa.Integer(), nullable=False),
        sa.Column("rejected", sa.Integer(), nullable=False),
        sa.Column("white_reference", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="batches_pk"),
    )
    op.create_index(
        "batches_unfinished_ix",
        "batches",
        ["created_at"],
        postgresql_where=~sa.column("complete", sa.Boolean),
        sqlite_where=~sa.column("complete", sa.Boolean),
    )
    op.create_table(
        "calibrations",
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("model_name", sa.Text(), nullable=False),
        sa.Column("model_version", sa.Text(), nullable=False),
        sa.Column("extends", ID),
        sa.Column("samples", sa.Integer(), nullable=False),
        sa.Column("report", sa.JSON(), nullable=False),
        sa.Column("fitted", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="calibrations_pk"),
    )
    op.create_table(
        "grids",
        sa.Column("id", ID, nullable=False),
        sa.Column("wavelengths_nm", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="grids_pk"),
    )
    op.create_table(
        "idempotency_keys",
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("request_digest", sa.Text(), nullable=False),
        sa.Column("batch_id", ID, nullable=False),
        sa.ForeignKeyConstraint(["batch_id"], ["batches.id"], name="idempotency_keys_batch_id_fk", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("key", name="idempotency_keys_pk"),
    )
    op.create_index("idempotency_keys_batch_id_ix", "idempotency_keys", ["batch_id"])
    op.create_table(
        "results",
        sa.Column("id", ID, nullable=False),
        sa.Column("batch_id", ID, nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("sample_id", sa.Text()),
        sa.Column("sample_key", sa.Text(), nullable=False),
        sa.Column("metadata", sa.JSON()),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("quantity", sa.Text()),
        sa.Column("messages", sa.JSON(), nullable=False),
        sa.Column("predictions", sa.JSON()),
        sa.Column("texture_class", sa.Text()),
        sa.Column("repeats", sa.JSON()),
        sa.ForeignKeyConstraint(["batch_id"], ["batches.id"], name="results_batch_id_fk", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name="results_pk"),
    )
    op.create_index("results_batch_id_ix", "results", ["batch_id", "position"], unique=True)
    op.create_index("results_sample_key_ix", "results", ["sample_key"])
    op.create_table(
        "scans",
        sa.Column("id", ID, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("file_name", sa.Text()),
        sa.Column("metadata", sa.JSON()),
        sa.Column("grid_id", ID),
        sa.Column("reflectance", sa.LargeBinary()),
        sa.Column("quantity", sa.Text()),
        sa.Column("splices_nm", sa.JSON()),
        sa.Column("instrument_serial", sa.Text()),
        sa.Column("scanned_at", sa.Text()),
        sa.Column("white_reference_at", sa.Text()),
        sa.Column("fault", sa.JSON()),
        sa.Column("notes", sa.JSON()),
        sa.ForeignKeyConstraint(["grid_id"], ["grids.id"], name="scans_grid_id_fk"),
        sa.PrimaryKeyConstraint("id", name="scans_pk"),
    )
    op.create_table(
        "calibration_samples",
        sa.Column("calibration_id", ID, nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("sample", sa.Integer(), nullable=False),
        sa.Column("sample_id", sa.Text(), nullable=False),
        sa.Column("lab", sa.JSON(), nullable=False),
        sa.Column("scan_id", ID, nullable=False),
        sa.ForeignKeyConstraint(
            ["calibration_id"], ["calibrations.id"], name="calibration_samples_calibration_id_fk", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(["scan_id"], ["scans.id"], name="calibration_samples_scan_id_fk"),
        sa.PrimaryKeyConstraint("calibration_id", "position", name="calibration_samples_pk"),
    )
    op.create_index("calibration_samples_scan_id_ix", "calibration_samples", ["scan_id"])
    op.create_table(
        "result_scans",
        sa.Column("result_id", ID, nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("scan_id", ID, nullable=False),
        sa.Column("used", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["result_id"], ["results.id"], name="result_scans_result_id_fk", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["scan_id"], ["scans.id"], name="result_scans_scan_id_fk"),
        sa.PrimaryKeyConstraint("result_id", "position", name="result_scans_pk"),
    )
    op.create_index("result_scans_scan_id_ix", "result_scans", ["scan_id"])
