"""Time the training of a bundle on 100 rows, the loading of a LUCAS-sized table, and one epoch of each network."""

import argparse
import resource
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch
from pyarrow import parquet

from benchmarks.measure import measure_seconds
from loamlight.models.torchscript_runtime import select_torch_device
from loamlight.service.settings import ModelSettings, load_settings
from loamlight.spectra.grid import FOSS_GRID
from loamlight_training.data.dataset import load_libraries
from loamlight_training.data.sources import read_source
from loamlight_training.fitting.ensemble import EnsembleTrainer
from loamlight_training.fitting.loop import train_member
from loamlight_training.recipes.recipe import load_recipe
from tests.support.servers import LOAMLIGHT_EXECUTABLE
from tests.support.synthetic_spectra import make_synthetic_site

LUCAS_ROW_COUNT = 19_036
DISTINCT_SPECTRUM_COUNT = 200


def measure_large_table_loading(directory: Path) -> None:
    """Write a CSV of LUCAS's size, and print the time to load it and the process's peak memory."""
    wavelengths_nm = FOSS_GRID.wavelengths_nm
    spectra, _ = make_synthetic_site(DISTINCT_SPECTRUM_COUNT, wavelengths_nm=wavelengths_nm)
    absorbance_lines = [",".join(f"{value:.7f}" for value in -np.log10(spectrum)) for spectrum in spectra]
    table_path = directory / "large.csv"
    with table_path.open("w") as file:
        print("id,oc", *(f"spc.{wavelength_nm:g}" for wavelength_nm in wavelengths_nm), sep=",", file=file)
        for row_index in range(LUCAS_ROW_COUNT):
            spectrum_index = row_index % DISTINCT_SPECTRUM_COUNT
            print(row_index, spectrum_index, absorbance_lines[spectrum_index], sep=",", file=file)
    load_seconds = measure_seconds(lambda: load_libraries(read_source(table_path), load_recipe("default")))
    peak_gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    file_megabytes = table_path.stat().st_size / 1e6
    print(f"19,036 × 4,200 CSV of {file_megabytes:.0f} MB: {load_seconds:.1f} s, {peak_gigabytes:.2f} GB")


def measure_epochs(directory: Path, library_path: Path) -> None:
    """Print each network's time per epoch, from the difference of a long and a short run to exclude start-up time."""
    recipe = load_recipe("default")
    device = select_torch_device(load_settings(ModelSettings).device)
    library = load_libraries(read_source(library_path), recipe)[0]
    trainer = EnsembleTrainer(library, None, recipe, directory / "checkpoints", device)
    torch.set_num_threads(1)
    train_mask = trainer.fold_indices != 0
    short_epoch_count = 5
    long_epoch_count = 105 if device == "cuda" else 15
    first_member_by_network = {member.network: member for member in reversed(recipe.members)}
    for member in first_member_by_network.values():
        # The first job, of one epoch, is a warm-up.
        jobs = [
            trainer.create_job(0, member.model_copy(update={"epochs": epoch_count}), train_mask)
            for epoch_count in (1, short_epoch_count, long_epoch_count)
        ]
        _, short_run_seconds, long_run_seconds = (measure_seconds(partial(train_member, job)) for job in jobs)
        epoch_ms = 1000 * (long_run_seconds - short_run_seconds) / (long_epoch_count - short_epoch_count)
        print(f"An epoch of {member.network}, {int(train_mask.sum())} rows on {device}: {epoch_ms:.0f} ms")


def measure_small_table_training(directory: Path, library_path: Path) -> None:
    """Print the duration of `loamlight train` on 100 random training rows of the library."""
    table = parquet.read_table(library_path, filters=[("split", "=", "train")]).drop_columns(["split"])
    row_indices = np.random.default_rng(0).permutation(len(table))[:100]
    parquet.write_table(table.take(row_indices), directory / "small.parquet")
    command = [LOAMLIGHT_EXECUTABLE, "train", "small.parquet", "--out", "small"]
    train_seconds = measure_seconds(lambda: subprocess.run(command, cwd=directory, check=True, capture_output=True))
    print(f"100 rows: {train_seconds:.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path, help="a spectral library in Parquet, with a `split` column")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        measure_small_table_training(directory, arguments.library)
        measure_large_table_loading(directory)
        measure_epochs(directory, arguments.library)


if __name__ == "__main__":
    main()
