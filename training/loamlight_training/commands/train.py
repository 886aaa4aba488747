"""The `train` command: builds a model bundle from spectra and their lab values."""

import logging
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

from loamlight.core.errors import LoamlightError
from loamlight.formats.paths import PathArgument
from loamlight.models.manifest import Manifest
from loamlight.models.runtime import DeviceChoice
from loamlight.models.torchscript_runtime import select_torch_device
from loamlight_training.bundle.writer import check_output_directory, write_bundle
from loamlight_training.commands.inputs import DataOptions, TableInput, read_training_inputs
from loamlight_training.fitting.pipeline import fit_model
from loamlight_training.recipes.recipe import load_recipe

logger = logging.getLogger("loamlight.training")


def train(
    table: "TableInput | Sequence[TableInput]",
    out: PathArgument,
    *,
    arch: PathArgument = "default",
    epochs: int | None = None,
    tune: int | None = None,
    checkpoints: PathArgument | None = None,
    device: DeviceChoice = "auto",
    **data_options: Unpack[DataOptions],
) -> Manifest:
    """Train a model, and write it as a bundle that `predict` and the service can use.

        manifest = loamlight.train("library.csv", "models/my-lab", properties=["oc", "clay"])
        print(manifest.properties["oc"].test)
        loamlight.predict("scans", model="models/my-lab")

    Args:
        table: A DataFrame or the path of a table with spectra and lab values; a directory of scans, with `lab`; a LUCAS
            file or directory; or `ossl`. The tables in a list are merged.
        out: The bundle's directory, whose name is the model's name. An existing bundle is renamed to `name@version`.
        arch: The name of a shipped recipe or of a network that `compare` supports, or a `.toml` file.
        epochs: Overrides the recipe's number of epochs.
        tune: The number of Optuna trials to run before training.
        checkpoints: A directory that keeps the checkpoints for later runs. By default they are deleted on success.
        device: `auto`, `cpu` or `cuda`.
        data_options: `lab`, `group_by`, `quantity`, `splices_nm`, `properties`, `split`, `moisture`, `about` and
            `seed`, as on the command line.

    Returns:
        The bundle's manifest, with each property's test metrics and grade.
    """
    output_directory = Path(out).resolve()
    torch_device = select_torch_device(device)
    check_output_directory(output_directory)
    inputs = read_training_inputs(table, load_recipe(str(arch)), **data_options)
    if len(inputs.libraries) > 1:
        raise LoamlightError("The recipe sets `single_target`, so it fits one property. Select it with --properties.")
    library = inputs.libraries[0]
    moisture_pairs = inputs.moisture_pairs
    recipe = inputs.recipe.select_members(len(library.train), has_moisture_pairs=moisture_pairs is not None)
    recipe = recipe.override_epochs(epochs)
    checkpoint_directory = Path(checkpoints or output_directory.with_name(f".{output_directory.name}.checkpoints"))
    device_label = "GPU" if torch_device == "cuda" else "CPU"
    logger.info("Training on the %s%s.", device_label, "" if moisture_pairs else ", for dry soil")
    if tune:
        from loamlight_training.fitting.tuning import tune_hyperparameters

        recipe = tune_hyperparameters(library, moisture_pairs, recipe, tune, checkpoint_directory, torch_device)
    trained_model = fit_model(library, moisture_pairs, recipe, checkpoint_directory, torch_device)
    logger.info("Exporting to ONNX and TorchScript, and checking both.")
    manifest = write_bundle(output_directory, trained_model, library, recipe, inputs.provenances)
    if not checkpoints:
        shutil.rmtree(checkpoint_directory)
    return manifest
