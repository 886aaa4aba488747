"""User options for reading tables of spectra."""

import codecs
from dataclasses import dataclass
from typing import get_args

from loamlight.core.errors import LoamlightError
from loamlight.spectra.scan import AxisUnit, TableLayoutName


@dataclass(frozen=True)
class TableOptions:
    """Overrides for table detection. A field that is None is inferred, and an invalid one raises `LoamlightError`."""

    layout: TableLayoutName | None = None
    axis: AxisUnit | None = None
    id_heading: str | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        for field_name, literal_type in (("layout", TableLayoutName), ("axis", AxisUnit)):
            value = getattr(self, field_name)
            allowed_values = get_args(literal_type)
            if value not in (None, *allowed_values):
                raise LoamlightError(f"`{field_name}` is {str(value)[:40]!r}. It can be {', '.join(allowed_values)}.")
        try:
            # Unlike `codecs.lookup`, decoding also rejects codecs that are not text encodings, such as 'zip'.
            b" ".decode(self.encoding or "utf-8", "ignore")
        except (LookupError, ValueError):
            raise LoamlightError(f"There is no text encoding {self.encoding!r}. Try cp1250 or cp1251.") from None
        if self.encoding:
            object.__setattr__(self, "encoding", codecs.lookup(self.encoding).name)


DEFAULT_TABLE_OPTIONS = TableOptions()
