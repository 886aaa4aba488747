"""Metadata that a training table does not contain: lab methods, credit and licence."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import Field, PositiveFloat

from loamlight.spectra.scan import Quantity
from loamlight_training.recipes.recipe import StrictModel

PROVENANCE_DIRECTORY = Path(__file__).parents[1] / "libraries"


class PropertyProvenance(StrictModel):
    """The lab method, unit and reporting resolution of one property in a table."""

    method: str | None = None
    unit: str | None = None
    resolution: PositiveFloat | None = None


class Provenance(StrictModel):
    """The metadata of one table."""

    name: str = ""
    lab: str = ""
    """The lab or site. Tables with the same `lab` are held out together. It defaults to `name`."""
    quantity: Quantity | None = None
    splices_nm: tuple[float, ...] | None = None
    moist: bool = False
    """True if the soils were not air-dry when scanned."""
    credit: str = "Not stated."
    licence: str = "Not stated."
    weights_licence: str = ""
    """The licence that `licence` requires for weights trained on the table, if any."""
    cautions: list[str] = Field([])
    """Unsuitable uses, which the model card lists."""
    properties: dict[str, PropertyProvenance] = Field({})


class AboutFile(Provenance):
    """The schema of an `--about` file. Its top-level fields describe the first table."""

    tables: dict[str, Provenance] = Field({})
    """Provenance by table name, which is the file name without its extension."""

    def find_provenance(self, table_index: int, table_name: str) -> Provenance | None:
        """Return the entry in `tables`, or else the top-level fields for the first table if any are set, or None."""
        if table_name in self.tables:
            return self.tables[table_name]
        has_top_level_fields = bool(self.model_fields_set - {"tables"})
        return self if table_index == 0 and has_top_level_fields else None


def describe_weights_license(provenances: Sequence[Provenance]) -> str:
    """Return a bundle's licence text: the licences required for the weights, or else the tables' own licences."""
    required_licenses = dict.fromkeys(
        provenance.weights_licence for provenance in provenances if provenance.weights_licence
    )
    if required_licenses:
        license_names = " and ".join(required_licenses)
        return (
            f"The weights are under {license_names}, which their training data passes on. Keep this credit with them."
        )
    return " ".join(dict.fromkeys(provenance.licence for provenance in provenances))
