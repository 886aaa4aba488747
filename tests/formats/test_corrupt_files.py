"""Property-based test that `read_file` raises no exception for a corrupt file."""

from hypothesis import given
from hypothesis import strategies as st

from loamlight.formats import read_file
from tests.support.files import (
    COLUMN_MAJOR_TABLE,
    ROW_MAJOR_TABLE,
    TABLE_ENCODERS,
    make_parquet_file,
    make_sed_file,
    make_sig_file,
    make_xlsx_file,
)

VALID_FILES = {
    "row_major.csv": TABLE_ENCODERS["csv"](ROW_MAJOR_TABLE),
    "column_major.csv": TABLE_ENCODERS["csv"](COLUMN_MAJOR_TABLE),
    "a.sed": make_sed_file("Reflect. %", 100),
    "a.sig": make_sig_file(),
    "a.xlsx": make_xlsx_file(ROW_MAJOR_TABLE),
    "a.parquet": make_parquet_file(COLUMN_MAJOR_TABLE),
}


@given(
    file_name=st.sampled_from(list(VALID_FILES)),
    relative_offset=st.floats(0, 1),
    deleted_byte_count=st.integers(0, 400),
    inserted_bytes=st.binary(max_size=6),
)
def test_corrupt_file_yields_error_or_one_value_per_band(
    file_name, relative_offset, deleted_byte_count, inserted_bytes
):
    content = VALID_FILES[file_name]
    # Cubing biases the offset towards the header.
    offset = int(relative_offset**3 * len(content))

    scans = read_file("a", content[:offset] + inserted_bytes + content[offset + deleted_byte_count :])

    assert scans
    for scan in scans:
        assert scan.error or len(scan.values) == len(scan.grid)
