"""Parsing the whitespace-separated data section of an instrument's text file."""

from itertools import chain, compress, count
from operator import itemgetter

from loamlight.core.arrays import Float32Array, Float64Array, to_float32_array
from loamlight.core.errors import LoamlightError
from loamlight.formats.axis import MAX_AXIS_VALUE
from loamlight.tables.numbers import parse_band_values, parse_numeric_block


def parse_spectrum_columns(
    lines: list[str], first_line_number: int, column_count: int, value_column: int
) -> tuple[Float64Array, Float32Array]:
    """Return the wavelengths in the first column and the values in `value_column`.

    Raises `LoamlightError` with the line number if a line is not numeric or does not have `column_count` columns.
    """
    matrix = parse_numeric_block(lines, " ")
    if matrix is not None and len(matrix) > 1 and matrix.shape[1] == column_count:
        wavelengths_nm = matrix[:, 0]
        if (wavelengths_nm > 0).all() and wavelengths_nm.max() < MAX_AXIS_VALUE:
            return wavelengths_nm.round(3), to_float32_array(matrix[:, value_column])
    # The slow path accepts missing values and locates errors.
    split_lines = list(map(str.split, lines))
    rows = list(filter(None, split_lines))
    line_numbers = list(compress(count(first_line_number), split_lines))
    if len(rows) < 2:
        raise LoamlightError("The file ends before its data. Copy it from the instrument again.")
    if set(map(len, rows)) != {column_count}:
        row_index = next(index for index, cells in enumerate(rows) if len(cells) != column_count)
        raise LoamlightError(
            f"Line {line_numbers[row_index]} has {len(rows[row_index])} values instead of {column_count}: the file is "
            "truncated or edited."
        )
    # Wavelengths and values alternate.
    numbers, invalid_indices = parse_band_values(list(chain.from_iterable(map(itemgetter(0, value_column), rows))))
    wavelengths_nm = numbers[::2].astype(float).round(3)
    invalid_rows = [index // 2 for index in invalid_indices] + (~(wavelengths_nm > 0)).nonzero()[0].tolist()
    if invalid_rows:
        raise LoamlightError(f"Line {line_numbers[invalid_rows[0]]} has an invalid wavelength or value. Correct it.")
    return wavelengths_nm, numbers[1::2]
