"""Loading the real spectra of the reference data."""

import numpy as np
from pyarrow import parquet

REFERENCE_SOIL_FILE_NAMES = ["soil_as7_refl.asd", "soil_as8_raw_2.asd", "soil_as8_raw_3.asd", "soil_v1_float.000"]
"""The ASD files in the `instruments` directory that are scans of soil."""


def load_reference_table(path, split):
    """Load the rows of the Parquet file `path` that are in `split`.

    Return the wavelengths in nm, the reflectance of shape (spectra, bands), and the other columns by name.
    """
    table = parquet.read_table(path, filters=[("split", "=", split)])
    columns = {name: table[name].to_numpy() for name in table.column_names}
    band_names = [name for name in columns if name[0].isdigit()]
    reflectance = np.column_stack([columns.pop(name) for name in band_names])
    return np.array(band_names, float), reflectance, columns
