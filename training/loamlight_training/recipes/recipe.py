"""The recipe schema: a bundle's networks, their input channels and their training settings."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, ValidationError, field_validator

from loamlight.core.errors import LoamlightError
from loamlight_training.networks import NETWORK_VARIANTS, NETWORKS

MEMBER_PATHS = ("familiar", "moist")
RECIPE_DIRECTORY = Path(__file__).parent

ChannelName = Annotated[
    str, Field(pattern=r"^((reflectance|absorbance|snv-reflectance|snv-absorbance|epo)(:[0-2](\.\d+)?)?|observed)$")
]
"""A source, optionally followed by a colon and a derivative order. `observed` is the mask of a scan's bands."""


class StrictModel(BaseModel):
    """An immutable pydantic model that rejects unknown fields."""

    model_config = ConfigDict(extra="forbid", frozen=True)


class MemberConfig(StrictModel):
    """The architecture, input channels and training settings of one ensemble member or teacher."""

    network: str
    """A name in `NETWORKS`."""
    options: dict[str, Any] = {}
    """Keyword arguments for the network's constructor."""
    channels: list[ChannelName] = Field(min_length=1)
    bins: PositiveInt | None = None
    """The number of bins into which PPA pools the bands. By default there is no pooling."""
    path: Literal["familiar", "moist"] = "familiar"
    """Whether the member predicts dry soil (`familiar`) or moist soil (`moist`).

    Without moist members, the familiar members predict both. A moist member is distilled from the familiar members
    that hold out the same fold.
    """
    weight: PositiveFloat = 1
    """The member's weight in the mean prediction of its path."""
    rows: tuple[int, int] = (0, 10**9)
    """The member is included if the number of training rows is in this half-open range."""
    variation: Literal["none", "repacked", "drifted", "other-instrument"] = "repacked"
    """The data augmentation preset."""
    varied_share: float = Field(1, ge=0, le=1)
    """The fraction of each batch that is augmented at a strength of 0.3 to 1. The other rows get at most 0.1."""
    cut_share: float = Field(0.3, ge=0, le=1)
    """The fraction of each batch that is cropped to a shorter wavelength range, if the recipe sets `narrowest_nm`."""
    moist_share: float = Field(0, ge=0, le=1)
    """The fraction of each batch that gets simulated moisture, if there are moisture pairs."""
    topsoil_weight: PositiveInt = 1
    """The relative sampling weight of the main library's rows with `top_cm` under 20."""
    epochs: PositiveInt = 150
    batch: PositiveInt = 128
    """The batch size."""
    learning_rate: PositiveFloat = 5e-3
    weight_decay: float = Field(0.4, ge=0)
    schedule: Literal["linear", "constant"] = "linear"
    """The learning rate schedule. `linear` is a linear warm-up, then a linear decay to zero."""
    loss: Literal["huber", "mse"] = "huber"
    mixup: float = Field(0.4, ge=0)
    """The α of mixup's Beta(α, α) distribution. 0 disables mixup."""

    @field_validator("network")
    @classmethod
    def _validate_network_name(cls, network: str) -> str:
        if network not in NETWORKS:
            raise ValueError(f"the networks are {', '.join(NETWORKS)}")
        return network

    def accepts_row_count(self, train_row_count: int) -> bool:
        """Return whether `train_row_count` is in the half-open range `rows`."""
        start, stop = self.rows
        return start <= train_row_count < stop


class Recipe(StrictModel):
    """The wavelength grid, data split and ensemble members of one model."""

    description: str = ""
    range_nm: tuple[float, float] = (420, 2450)
    """The grid's wavelength range. It is narrowed to the range that the training data covers."""
    step_nm: PositiveFloat = 10
    narrowest_nm: PositiveFloat | None = None
    """The minimum wavelength coverage of a scan that the model accepts. By default it requires every band."""
    split: str | None = None
    """`grouped`, `2:1`, `gradient` or a column name. The default is the `split` column if present, else `grouped`."""
    single_target: bool = False
    """Fit a separate model for each property."""
    square_roots: bool = True
    """Fit skewed properties on the square-root scale."""
    least_moist_share: float = Field(0.0, ge=0, le=1)
    """The weight of the moist members for dry soil. Their error is lower at other labs, and higher at the main lab."""
    folds: int = Field(5, ge=3)
    """The number of folds of the training groups. The intervals are fitted on the folds that members hold out."""
    held_out: PositiveInt | None = None
    """The number of fold rotations: the members of a path hold out this many folds, round-robin. The default is all.

    With tables from several labs and at least three rotations, each rotation also holds out some labs entirely.
    """
    epoch_rows: PositiveInt = 4000
    """The maximum number of rows sampled per epoch, which bounds the training time on a large library."""
    epo_components: PositiveInt | None = None
    """The number of components that EPO removes. By default it is selected by cross-validation."""
    seed: int = 0
    members: list[MemberConfig] = Field(min_length=1)
    teachers: list[MemberConfig] = []
    """Networks whose mean prediction is distilled into the members. They are trained per rotation, and not exported.

    With teachers, `held_out` defaults to 1.
    """

    @field_validator("members")
    @classmethod
    def _validate_member_order(cls, members: list[MemberConfig]) -> list[MemberConfig]:
        paths = [member.path for member in members]
        if paths[0] != "familiar" or paths != sorted(paths, key=MEMBER_PATHS.index):
            raise ValueError("list the familiar members first, then any moist ones")
        return members

    def select_members(self, train_row_count: int, *, has_moisture_pairs: bool) -> "Recipe":
        """Return a copy with the members and teachers whose `rows` range contains `train_row_count`.

        Moist members also require `has_moisture_pairs`. Raises `LoamlightError` if no familiar member remains.
        """
        members = [
            member
            for member in self.members
            if member.accepts_row_count(train_row_count) and (has_moisture_pairs or member.path != "moist")
        ]
        if not members or members[0].path != "familiar":
            raise LoamlightError(f"The recipe has no familiar member for a table of {train_row_count} training rows.")
        teachers = [teacher for teacher in self.teachers if teacher.accepts_row_count(train_row_count)]
        return self.model_copy(update={"members": members, "teachers": teachers})

    def override_epochs(self, epochs: int | None) -> "Recipe":
        """Return a copy in which every member and teacher trains for `epochs`, or the recipe itself for None."""
        if epochs is None:
            return self
        if epochs < 1:
            raise LoamlightError(f"`epochs` is {epochs}, and must be at least 1.")
        members = [member.model_copy(update={"epochs": epochs}) for member in self.members]
        teachers = [teacher.model_copy(update={"epochs": epochs}) for teacher in self.teachers]
        return self.model_copy(update={"members": members, "teachers": teachers})

    def require_full_range(self) -> "Recipe":
        """Return a copy that requires every band, for the baselines, which do not support missing bands."""
        return self.model_copy(update={"narrowest_nm": None})

    def select_network_variant(self, variant_name: str) -> "Recipe":
        """Return a copy without teachers whose only member is `variant_name`, with the first member's settings.

        For a name that is not in `NETWORK_VARIANTS`, such as a classical baseline, the first member is unchanged.
        """
        first_member = self.members[0]
        network, variant_options = NETWORK_VARIANTS.get(variant_name, (first_member.network, {}))
        base_options = first_member.options if network == first_member.network else {}
        member = first_member.model_copy(update={"network": network, "options": base_options | variant_options})
        return self.model_copy(update={"members": [member], "teachers": []})

    @property
    def fold_rotation_count(self) -> int:
        """The number of distinct held-out folds: `held_out`, limited by `folds` and the number of familiar members."""
        requested_count = self.held_out or (1 if self.teachers else self.folds)
        familiar_member_count = sum(member.path != "moist" for member in self.members)
        return min(requested_count, self.folds, familiar_member_count)

    def list_held_out_folds(self) -> list[int]:
        """Return, for each member, the index of the fold that is held out from it and from its teachers."""
        paths = [member.path for member in self.members]
        return [paths[:index].count(path) % self.fold_rotation_count for index, path in enumerate(paths)]


SchemaT = TypeVar("SchemaT", bound=StrictModel)


def load_toml(schema: type[SchemaT], name_or_path: str, shipped_directory: Path) -> SchemaT:
    """Load a TOML file as `schema`, given a path ending in `.toml` or the stem of a file in `shipped_directory`.

    Raises `LoamlightError` if the file is missing or invalid.
    """
    path = Path(name_or_path) if name_or_path.endswith(".toml") else shipped_directory / f"{name_or_path}.toml"
    if not path.is_file():
        shipped_names = ", ".join(sorted(file.stem for file in shipped_directory.glob("*.toml")))
        raise LoamlightError(f"{name_or_path!r} is neither a .toml file nor one of {shipped_names}.")
    try:
        return schema.model_validate(tomllib.loads(path.read_text("utf-8-sig")))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, ValidationError) as error:
        raise LoamlightError(f"{path} cannot be used: {error}") from error


def load_recipe(name_or_path: str) -> Recipe:
    """Load a shipped recipe or a `.toml` file. A network variant without its own recipe uses `comparison`."""
    if name_or_path in NETWORK_VARIANTS and not (RECIPE_DIRECTORY / f"{name_or_path}.toml").exists():
        return load_toml(Recipe, "comparison", RECIPE_DIRECTORY).select_network_variant(name_or_path)
    return load_toml(Recipe, name_or_path, RECIPE_DIRECTORY)
