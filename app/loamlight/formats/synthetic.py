"""Synthetic soil spectra and ASD files, for trying Loamlight without an instrument.

Predictions and statistics from these data have no physical meaning.
"""

import io
import struct
import zipfile
from functools import reduce

import numpy as np

from loamlight.core.arrays import Float64Array
from loamlight.formats.instruments import asd
from loamlight.spectra.grid import ASD_GRID

# Gaussian absorption bands, as (center_nm, width_nm, depth).
_IRON_OXIDE_BANDS = ((430, 70, 0.2), (530, 45, 0.1), (900, 130, 0.04))
_WATER_AND_CLAY_BANDS = (
    (1413, 22, 0.5),
    (1455, 45, 0.22),
    (1912, 26, 0.9),
    (1965, 55, 0.5),
    (2205, 20, 0.55),
    (2165, 25, 0.15),
    (2650, 210, 1.6),
)
_SAMPLES_PER_WHITE_REFERENCE = 16
_LAB_SAMPLE_COUNT = 25


def simulate_soil_reflectance(
    wavelengths_nm: Float64Array, humus: float = 0.4, clay: float = 0.4, iron: float = 0.3
) -> Float64Array:
    """Simulate reflectance from a baseline and Gaussian absorption bands. `humus`, `clay` and `iron` are in [0, 1]."""
    offsets_nm = 400 - wavelengths_nm
    absorbance = 0.24 + 0.1 * humus + 0.42 * np.exp(offsets_nm / 170) + (0.1 + 0.5 * humus) * np.exp(offsets_nm / 520)
    absorbance += iron * _sum_absorption_bands(wavelengths_nm, _IRON_OXIDE_BANDS)
    clay_absorbance = (0.02 + 0.1 * clay) * _sum_absorption_bands(wavelengths_nm, _WATER_AND_CLAY_BANDS)
    reflectance: Float64Array = 10 ** -(absorbance + clay_absorbance)
    return reflectance


def _sum_absorption_bands(wavelengths_nm: Float64Array, bands: tuple[tuple[int, int, float], ...]) -> Float64Array:
    band_absorbances = [
        depth * np.exp(-0.5 * ((wavelengths_nm - center_nm) / width_nm) ** 2) for center_nm, width_nm, depth in bands
    ]
    return reduce(np.add, band_absorbances)


def build_asd_file(
    reflectance: Float64Array,
    *,
    version: bytes = b"as7",
    splices_nm: tuple[float, float] = (1000, 1800),
    serial: int = 0,
    description: bytes = b"",
    minute: int = 0,
) -> bytes:
    """Encode `reflectance`, from 350 nm in steps of 1 nm, as an ASD file saved `minute` minutes after 09:00."""
    is_version_1 = version == asd.VERSION_1_MAGIC
    header = bytearray(asd.ASD_HEADER_BYTES)
    header[: asd.MAGIC_BYTES] = version
    struct.pack_into("40s", header, asd.COMMENT_OFFSET, b"SYNTHETIC: made by Loamlight, not a soil")
    # The fields of a C `struct tm` on 2026-01-01.
    struct.pack_into("<6h", header, asd.SAVE_TIME_OFFSET, 0, minute % 60, 9 + minute // 60, 1, 0, 126)
    header[asd.DATA_TYPE_OFFSET] = asd.REFLECTANCE_DATA_TYPE
    struct.pack_into("<f", header, asd.FIRST_WAVELENGTH_OFFSET, 350)
    struct.pack_into("<f", header, asd.WAVELENGTH_STEP_OFFSET, 1)
    header[asd.VALUE_FORMAT_OFFSET] = asd.FLOAT32_VALUE_FORMAT if is_version_1 else asd.FLOAT64_VALUE_FORMAT
    struct.pack_into("<H", header, asd.BAND_COUNT_OFFSET, len(reflectance))
    struct.pack_into("<H", header, asd.SERIAL_NUMBER_OFFSET, serial)
    struct.pack_into("<ff", header, asd.SPLICE_WAVELENGTHS_OFFSET, *splices_nm)
    if is_version_1:
        return bytes(header) + reflectance.astype("<f4").tobytes()
    reference_counts = 2000 + 30000 * np.sin(np.linspace(0, np.pi, len(reflectance))).astype("<f8")
    reference_header = asd.REFERENCE_HEADER.pack(0xFFFF, len(description)) + description
    return bytes(header) + (reflectance * reference_counts).tobytes() + reference_header + reference_counts.tobytes()


def generate_example_files(sample_count: int = 40, replicate_count: int = 3) -> dict[str, bytes]:
    """Generate replicate ASD scans, periodic white references and a lab sheet for the first 25 samples, by path."""
    rng = np.random.default_rng(0)
    wavelengths_nm = ASD_GRID.wavelengths_nm
    scan_files: dict[str, bytes] = {}
    lab_sheet_lines = ["Sample,SOC %,Clay %"]
    for sample_index in range(sample_count):
        sample_id = f"synthetic_S{sample_index + 1:02}"
        if sample_index % _SAMPLES_PER_WHITE_REFERENCE == 0:
            white_reference = 1 - 2e-4 * sample_index + rng.normal(0, 3e-4, len(wavelengths_nm))
            file_name = f"synthetic_white_{sample_index // _SAMPLES_PER_WHITE_REFERENCE:05}.asd"
            scan_files[file_name] = build_asd_file(white_reference, minute=len(scan_files))
        humus, clay, iron = rng.uniform(0.1, 0.9, 3)
        for replicate_index in range(replicate_count):
            reflectance = _add_measurement_noise(simulate_soil_reflectance(wavelengths_nm, humus, clay, iron), rng)
            scan_files[f"{sample_id}_{replicate_index:05}.asd"] = build_asd_file(reflectance, minute=len(scan_files))
        if sample_index < _LAB_SAMPLE_COUNT:
            carbon_percent = 4 * humus + rng.normal(0, 0.1)
            clay_percent = 5 + 50 * clay + rng.normal(0, 2)
            lab_sheet_lines.append(f"{sample_id},{carbon_percent:.2f},{clay_percent:.0f}")
    files = {f"scans/{file_name}": data for file_name, data in scan_files.items()}
    return files | {"synthetic_lab.csv": "\n".join(lab_sheet_lines).encode()}


def generate_example_library(sample_count: int = 150) -> bytes:
    """Generate a CSV training table of spectra with organic carbon and clay values."""
    rng = np.random.default_rng(1)
    wavelengths_nm = np.arange(350.0, 2501, 10)
    lines = [",".join(["sample_id", "oc", "clay", *(f"{wavelength_nm:g}" for wavelength_nm in wavelengths_nm)])]
    for sample_index in range(sample_count):
        humus, clay, iron = rng.uniform(0.1, 0.9, 3)
        reflectance = _add_measurement_noise(simulate_soil_reflectance(wavelengths_nm, humus, clay, iron), rng)
        carbon_g_per_kg = 40 * humus + rng.normal(0, 1)
        clay_percent = 5 + 50 * clay + rng.normal(0, 2)
        band_values = ",".join(f"{value:.5f}" for value in reflectance)
        lines.append(f"synthetic_L{sample_index + 1:03},{carbon_g_per_kg:.1f},{clay_percent:.0f},{band_values}")
    return "\n".join(lines).encode()


def _add_measurement_noise(reflectance: Float64Array, rng: "np.random.Generator") -> Float64Array:
    """Apply a random gain to the spectrum, and add independent Gaussian noise to each band."""
    return reflectance * rng.normal(1, 0.01) + rng.normal(0, 2e-4, len(reflectance))


def build_zip_archive(files: dict[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for file_name, data in files.items():
            archive.writestr(file_name, data)
    return buffer.getvalue()
