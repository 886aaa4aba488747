"""Reading a Parquet file as rows of cells."""

from collections.abc import Iterator

import numpy as np

from loamlight.core.errors import LoamlightError
from loamlight.core.limits import Limits
from loamlight.tables.cells import Cell

PARQUET_MAGIC = b"PAR1"

_MAX_BATCH_ROWS = 1024
_TARGET_BATCH_CELLS = 4_000_000


def iter_parquet_rows(data: bytes, limits: Limits) -> Iterator[list[Cell]]:
    """Yield the column names, then each row. Call this through `run_in_sandbox`."""
    import pyarrow
    from pyarrow import parquet

    try:
        file = parquet.ParquetFile(pyarrow.BufferReader(data))
        limits.enforce("max_cells", file.metadata.num_rows * file.metadata.num_columns)
        yield file.schema_arrow.names
        batch_size = min(_MAX_BATCH_ROWS, _TARGET_BATCH_CELLS // max(file.metadata.num_columns, 1) + 1)
        for batch in file.iter_batches(batch_size, use_threads=False):
            cells = np.empty((batch.num_rows, batch.num_columns), dtype=object)
            for index, column in enumerate(batch.columns):
                if pyarrow.types.is_floating(column.type):
                    cells[:, index] = column.to_numpy(zero_copy_only=False)
                else:
                    cells[:, index] = np.fromiter(column.to_pylist(), object)
            yield from cells.tolist()
    except MemoryError:
        raise
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        raise LoamlightError(f"The Parquet file is damaged ({error}). Write it again.") from error
