"""The database schema. A change here needs an Alembic revision in `migrations`; a test compares the two."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    Text,
)

schema = MetaData(
    naming_convention={
        "pk": "%(table_name)s_pk",
        "fk": "%(table_name)s_%(column_0_name)s_fk",
        "ix": "%(table_name)s_%(column_0_name)s_ix",
    }
)

# Ids sort by creation time. The "C" collation makes Postgres compare them bytewise: faster, and in that order in any
# locale.
ID_TYPE = String(32).with_variant(String(32, collation="C"), "postgresql")
JSON_TYPE = JSON(none_as_null=True)

# Wavelength grids, each stored once and shared by its scans.
grids = Table(
    "grids",
    schema,
    Column("id", ID_TYPE, primary_key=True),
    Column("wavelengths_nm", LargeBinary, nullable=False),
)

# `reflectance` is uncorrected. A scan without values has its error message in `fault`.
scans = Table(
    "scans",
    schema,
    Column("id", ID_TYPE, primary_key=True),
    Column("name", Text, nullable=False),
    Column("file_name", Text),
    Column("metadata", JSON_TYPE),
    Column("grid_id", ID_TYPE, ForeignKey("grids.id")),
    Column("reflectance", LargeBinary),
    Column("quantity", Text),
    Column("splices_nm", JSON_TYPE),
    Column("instrument_serial", Text),
    Column("scanned_at", Text),
    Column("white_reference_at", Text),
    Column("fault", JSON_TYPE),
    Column("notes", JSON_TYPE),
)

# `complete` is false while a large batch is being written. `sequence` orders batches for cursor pagination.
batches = Table(
    "batches",
    schema,
    Column("id", ID_TYPE, primary_key=True),
    Column("created_at", DateTime(timezone=True), nullable=False),
    Column("source", Text, nullable=False),
    Column("model_name", Text, nullable=False),
    Column("model_version", Text, nullable=False),
    Column("calibration_id", ID_TYPE),
    Column("methods", JSON_TYPE, nullable=False),
    Column("complete", Boolean, nullable=False),
    Column("ok", Integer, nullable=False),
    Column("unfamiliar", Integer, nullable=False),
    Column("rejected", Integer, nullable=False),
    Column("white_reference", Integer, nullable=False),
    Column("instrument", Text),
    Column("failed_checks", JSON_TYPE),
    Column("sequence", BigInteger, index=True),
)
_IS_UNFINISHED = ~batches.c.complete
Index("batches_unfinished_ix", batches.c.created_at, postgresql_where=_IS_UNFINISHED, sqlite_where=_IS_UNFINISHED)

# One row per sample of a batch. `checksum` is the CRC-32 of its first scan's reflectance.
results = Table(
    "results",
    schema,
    Column("id", ID_TYPE, primary_key=True),
    Column("batch_id", ID_TYPE, ForeignKey("batches.id", ondelete="CASCADE"), nullable=False),
    Column("position", Integer, nullable=False),
    Column("name", Text, nullable=False),
    Column("sample_id", Text),
    Column("sample_key", Text, nullable=False),
    Column("metadata", JSON_TYPE),
    Column("status", Text, nullable=False),
    Column("quantity", Text),
    Column("messages", JSON_TYPE, nullable=False),
    Column("predictions", JSON_TYPE),
    Column("texture_class", Text),
    Column("repeats", JSON_TYPE),
    Column("range_nm", JSON_TYPE),
    Column("checksum", BigInteger),
    Index(None, "batch_id", "position", unique=True),
    Index(None, "sample_key", "checksum"),
)

# Links results to their scans. A batch that is predicted again shares its scans with the new batch.
result_scans = Table(
    "result_scans",
    schema,
    Column("result_id", ID_TYPE, ForeignKey("results.id", ondelete="CASCADE"), primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("scan_id", ID_TYPE, ForeignKey("scans.id"), nullable=False, index=True),
    Column("used", Boolean, nullable=False),
)

idempotency_keys = Table(
    "idempotency_keys",
    schema,
    Column("key", Text, primary_key=True),
    Column("request_digest", Text, nullable=False),
    Column("batch_id", ID_TYPE, ForeignKey("batches.id", ondelete="CASCADE"), nullable=False, index=True),
)

# The idempotency keys of unfinished batches, for progress queries.
pending_keys = Table(
    "pending_keys",
    schema,
    Column("batch_id", ID_TYPE, ForeignKey("batches.id", ondelete="CASCADE"), primary_key=True),
    Column("key", Text, nullable=False),
)

# `fitted` holds the serialised parameters, and `extends` the id of the base calibration.
calibrations = Table(
    "calibrations",
    schema,
    Column("id", ID_TYPE, primary_key=True),
    Column("created_at", DateTime(timezone=True), nullable=False),
    Column("name", Text, nullable=False),
    Column("model_name", Text, nullable=False),
    Column("model_version", Text, nullable=False),
    Column("extends", ID_TYPE),
    Column("samples", Integer, nullable=False),
    Column("report", JSON_TYPE, nullable=False),
    Column("fitted", LargeBinary, nullable=False),
    Column("retired_at", DateTime(timezone=True)),
)

# Snapshots of the models that calibrations were fitted for.
model_files = Table(
    "model_files",
    schema,
    Column("model_name", Text, primary_key=True),
    Column("model_version", Text, primary_key=True),
    Column("file_name", Text, primary_key=True),
    Column("content", LargeBinary, nullable=False),
)

# One row per scan of a calibration. `sample` is the index of the scan's sample, and `lab` its lab values.
calibration_samples = Table(
    "calibration_samples",
    schema,
    Column("calibration_id", ID_TYPE, ForeignKey("calibrations.id", ondelete="CASCADE"), primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("sample", Integer, nullable=False),
    Column("sample_id", Text, nullable=False),
    Column("lab", JSON_TYPE, nullable=False),
    Column("scan_id", ID_TYPE, ForeignKey("scans.id"), nullable=False, index=True),
    Column("sample_group", Text),
    Column("instrument", Text),
)

# `delivery` is the id of the sheet or request that supplied a result. `scans` holds its sample's scan digests.
lab_results = Table(
    "lab_results",
    schema,
    Column("delivery", ID_TYPE, primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("created_at", DateTime(timezone=True), nullable=False),
    Column("sample_id", Text, nullable=False),
    Column("sample_key", Text, nullable=False, index=True),
    Column("scans", JSON_TYPE, nullable=False),
    Column("property", Text, nullable=False),
    Column("value", Double),
    Column("unit", Text, nullable=False),
    Column("method", Text, nullable=False),
    Column("reported", Text, nullable=False),
    Column("origin", Text, nullable=False),
    Column("sample_group", Text),
)

# The column overrides (`choices`) saved for each lab's sheets.
lab_readings = Table(
    "lab_readings",
    schema,
    Column("key", Text, primary_key=True),
    Column("choices", JSON_TYPE, nullable=False),
)

# `calibration_id` is NULL for a validation of an uncalibrated model.
validations = Table(
    "validations",
    schema,
    Column("id", ID_TYPE, primary_key=True),
    Column("calibration_id", ID_TYPE, ForeignKey("calibrations.id", ondelete="CASCADE"), index=True),
    Column("model_name", Text, nullable=False),
    Column("model_version", Text, nullable=False),
    Column("report", JSON_TYPE, nullable=False),
    Column("withdrawn_at", DateTime(timezone=True)),
)

check_soils = Table(
    "check_soils",
    schema,
    Column("id", ID_TYPE, primary_key=True),
    Column("sample_id", Text, nullable=False, index=True, unique=True),
    Column("created_at", DateTime(timezone=True), nullable=False),
)

check_scans = Table(
    "check_scans",
    schema,
    Column("soil_id", ID_TYPE, ForeignKey("check_soils.id", ondelete="CASCADE"), primary_key=True),
    Column("result_id", ID_TYPE, ForeignKey("results.id", ondelete="CASCADE"), primary_key=True, index=True),
    Column("instrument", Text, nullable=False),
    Column("scanned_at", Text, nullable=False),
    Column("digest", Text, nullable=False),
    Column("failure", Text),
)
