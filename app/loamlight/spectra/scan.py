"""The `Scan` record: one input spectrum and the metadata from its source."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from typing_extensions import TypedDict

from loamlight.core.arrays import Float32Array
from loamlight.core.errors import LoamlightError
from loamlight.core.messages import Message, create_message
from loamlight.spectra.grid import Grid

Quantity = Literal["reflectance", "percent", "absorbance", "per-10000", "kubelka-munk"]
TableLayoutName = Literal["row-a-sample", "column-a-sample", "row-a-value"]
AxisUnit = Literal["nm", "um", "cm-1"]


class TableMapping(TypedDict):
    """How a table of spectra was parsed.

    `id` is the header of the sample ids, or null if the file name is the id. `ids` lists the first few ids.
    """

    file: str
    layout: TableLayoutName
    axis: AxisUnit
    id: str | None
    id_choices: list[str]
    ids: list[str]
    spectra: int
    passed_over: list[str]
    encoding: str | None


@dataclass(slots=True)
class Scan:
    """One input spectrum. It has either `grid` and `values`, or an `error` that explains why it could not be read."""

    name: str
    grid: Grid | None = None
    values: Float32Array | None = None
    error: Message | None = None
    quantity: Quantity | None = None
    is_quantity_certain: bool = False
    """Whether an instrument recorded `quantity`, in which case it is not checked against the spectrum's shape."""
    splices_nm: tuple[float, ...] | None = None
    """The wavelengths where the detectors join. None if neither the file nor the user declared them."""
    notes: list[Message] = field(default_factory=list)
    sample_id: str | None = None
    metadata: dict[str, Any] | None = None
    file_name: str | None = None
    instrument: str | None = None
    """The user's name for the instrument."""
    instrument_serial: str | None = None
    scanned_at: str | None = None
    """An ISO 8601 timestamp from the instrument's clock, without a time zone."""
    white_reference_at: str | None = None
    stored_scan_id: str | None = None
    """The scan's id in the database, if it was loaded from there."""
    original_quantity: Quantity | None = None
    """The quantity of a stored scan before its conversion to reflectance."""
    table_mapping: TableMapping | None = None
    """How the scan's table was parsed. It is set only on the first scan of a table."""

    def apply_defaults(self, quantity: Quantity | None, splices_nm: Iterable[float] | None = None) -> None:
        """Set the user's `quantity` and `splices_nm`, unless the scan's file declares its own."""
        self.quantity = self.quantity or quantity
        if self.splices_nm is None and splices_nm is not None:
            self.splices_nm = tuple(map(float, splices_nm))

    @property
    def instrument_name(self) -> str | None:
        """The user's name for the instrument, or else its serial number."""
        return self.instrument or self.instrument_serial

    @property
    def directory(self) -> str:
        """The directory part of `file_name`, or an empty string."""
        return (self.file_name or "").rpartition("/")[0]


def create_rejected_scan(name: str, code: str, text: str) -> Scan:
    """Create a scan that has no values, and an error with `code` and `text`."""
    return Scan(name, error=create_message(code, text))


def validate_quantity(quantity: Quantity | None) -> Quantity | None:
    """Return `quantity`, or raise `LoamlightError` if it is unknown. Use it for input that no schema has validated."""
    if quantity not in (None, *get_args(Quantity)):
        raise LoamlightError(f"`quantity` is {quantity!r}. It can be {', '.join(get_args(Quantity))}.")
    return quantity
