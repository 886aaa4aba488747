"""Parsing of NumPy `.npy` request bodies, which are much smaller and faster to parse than JSON."""

import io
import math
from tokenize import TokenError

import numpy as np
from numpy.lib import format as npy_format
from pydantic import Field

from loamlight.api.schemas import BaseRequest, BoundedText, InstrumentName
from loamlight.core.arrays import to_float32_array
from loamlight.core.errors import LoamlightError
from loamlight.core.limits import Limits
from loamlight.spectra.grid import GRID_BY_BAND_COUNT, Grid, create_uniform_grid
from loamlight.spectra.samples import Sample
from loamlight.spectra.scan import Quantity, Scan


class NpyPredictQuery(BaseRequest):
    """The query parameters of a `.npy` prediction request. `first_nm` and `step_nm` define a uniform grid."""

    model: BoundedText | None = None
    calibration: BoundedText | None = None
    instrument: InstrumentName = None
    quantity: Quantity | None = None
    first_nm: float | None = Field(None, gt=0, lt=1e6)
    step_nm: float | None = Field(None, ge=0.01, lt=1e6)

    def parse_samples(self, data: bytes, limits: Limits) -> list[Sample]:
        """Parse a float array of shape (spectra, bands) or (bands,) into one sample per row.

        Never unpickles, and checks the header's shape against the length of `data` before allocating memory.
        """
        stream = io.BytesIO(data)
        try:
            major_version, _ = npy_format.read_magic(stream)
            read_header = npy_format.read_array_header_1_0 if major_version == 1 else npy_format.read_array_header_2_0
            shape, is_fortran_order, dtype = read_header(stream)
        except (ValueError, TypeError, SyntaxError, TokenError):
            raise LoamlightError("The .npy header is damaged. Write the array with numpy.save.") from None
        if dtype.kind != "f" or len(shape) not in (1, 2) or min(shape) < 1:
            raise LoamlightError("The .npy array must hold floats, with shape (spectra, bands) or (bands,).")

        band_count = shape[-1]
        value_count = math.prod(shape)
        header_size = stream.tell()
        limits.enforce("max_spectra", value_count // band_count)
        limits.enforce("max_bands", band_count)
        if len(data) - header_size != value_count * dtype.itemsize:
            raise LoamlightError(f"The .npy body's length does not fit its shape of {shape}. Send it again.")

        grid = self._resolve_grid(band_count)
        values = np.frombuffer(data, dtype, offset=header_size)
        spectra = values.reshape((-1, band_count), order="F" if is_fortran_order else "C")
        return [
            [Scan(str(row_number), grid, spectrum, quantity=self.quantity)]
            for row_number, spectrum in enumerate(to_float32_array(spectra), 1)
        ]

    def _resolve_grid(self, band_count: int) -> Grid:
        if self.first_nm and self.step_nm and band_count > 1:
            return create_uniform_grid(self.first_nm, self.step_nm, band_count)
        if band_count in GRID_BY_BAND_COUNT and not (self.first_nm or self.step_nm):
            return GRID_BY_BAND_COUNT[band_count]
        raise LoamlightError(
            f"For spectra of {band_count} bands, give both `first_nm` and `step_nm` in the query string."
        )
