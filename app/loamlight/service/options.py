"""Request options for the services, shared by the HTTP API and the command line."""

from dataclasses import dataclass, field
from typing import Literal

from loamlight.lab.column_overrides import ColumnAnswers
from loamlight.spectra.scan import AxisUnit, Quantity, TableLayoutName

ExportFormat = Literal["csv", "xlsx", "geojson"]
EXPORT_MEDIA_TYPES = {
    "csv": "text/csv",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "geojson": "application/geo+json",
}


@dataclass(frozen=True)
class UploadOptions:
    """How to read, group and predict uploaded scan files. None selects the default or automatic detection."""

    model: str | None = None
    calibration: str | None = None
    quantity: Quantity | None = None
    group_by: str | None = None
    groups: bytes | None = None
    """The content of a table that assigns scans to samples."""
    instrument: str | None = None
    layout: TableLayoutName | None = None
    axis: AxisUnit | None = None
    id_heading: str | None = None
    encoding: str | None = None


@dataclass(frozen=True)
class SheetRequest:
    """A lab sheet to match to logged batches, and the options of the calibration or validation to create from it."""

    sheet: bytes | None
    file_name: str = "The lab's sheet"
    batch_ids: list[str] = field(default_factory=list)
    """If empty, the whole prediction log is searched for the sheet's sample ids."""
    name: str | None = None
    model: str | None = None
    extends: str | None = None
    """The id or name of the calibration to extend."""
    laboratory: str | None = None
    """The lab's name, under which column overrides are saved for its later sheets."""
    columns: ColumnAnswers = field(default_factory=dict)
    methods: dict[str, str] = field(default_factory=dict)
