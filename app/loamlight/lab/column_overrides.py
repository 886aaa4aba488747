"""User overrides of the inferred column mapping, and the parser for their text form."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from loamlight.core.errors import LoamlightError
from loamlight.core.ids import NO_NUL_PATTERN
from loamlight.lab.headings import ParsedHeader, parse_column_header
from loamlight.lab.table import LabTable
from loamlight.soil.properties import PROPERTIES
from loamlight.soil.units import extract_unit

ColumnRole = Literal["id", "result", "group", "detail", "qualifier", "ignore"]

_BoundedText = Annotated[str, Field(min_length=1, max_length=500, pattern=NO_NUL_PATTERN)]
_ROLE_BY_ANSWER: dict[str, ColumnRole] = {"sample id": "id", "id": "id", "group": "group", "ignore": "ignore"}


class ColumnOverride(BaseModel):
    """Changes to the inferred mapping of one column. Omitted fields keep their inferred values."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    use: ColumnRole | None = Field(
        None, description="The column's role. A `detail` column, such as a depth, distinguishes rows with the same id"
    )
    property: _BoundedText | None = Field(None, description="The name of a standard or custom property")
    unit: _BoundedText | None = None
    method: _BoundedText | None = None
    only: _BoundedText | None = Field(None, description="Read only the rows that have this value in the column")
    of: _BoundedText | None = Field(
        None, description="For a `qualifier` column (signs such as <), the heading of the result column it applies to"
    )
    confirmed: bool = Field(False, description="Accept the values even if they fail the plausibility check")


ColumnAnswers = Mapping[str, str | ColumnOverride]
"""Overrides by column heading, in structured or text form."""


def parse_column_answers(table: LabTable, answers: ColumnAnswers) -> dict[str, ColumnOverride]:
    """Convert text answers to overrides. Raises LoamlightError for a heading that is not in `table`."""
    if unknown_headings := answers.keys() - table.columns.keys():
        raise LoamlightError(
            f"The sheet has no column {unknown_headings.pop()!r}. Its columns are {', '.join(table.columns)}."
        )
    overrides = {}
    for heading, answer in answers.items():
        if isinstance(answer, ColumnOverride):
            overrides[heading] = answer
        else:
            overrides[heading] = _parse_text_answer(table.columns[heading].header, answer.strip())
    return overrides


def _parse_text_answer(header: str, answer: str) -> ColumnOverride:
    """Parse a role ("ignore"), a row filter ("only 0-15"), a qualifier ("qualifies P mg/kg") or a result header."""
    if answer.lower() in _ROLE_BY_ANSWER:
        return ColumnOverride(use=_ROLE_BY_ANSWER[answer.lower()])
    keyword, _, argument = answer.partition(" ")
    argument = argument.strip()
    if argument and keyword.lower() == "only":
        return ColumnOverride(only=argument)
    if argument and keyword.lower() == "qualifies":
        return ColumnOverride(use="qualifier", of=argument)
    return _parse_result_answer(header, answer)


def _parse_result_answer(header: str, answer: str) -> ColumnOverride:
    """Parse a replacement header ("SOC %") or an addition to `header` ("%", "H2O"), with an optional "confirmed"."""
    is_confirmed = answer.lower().endswith("confirmed")
    if is_confirmed:
        answer = answer[: -len("confirmed")].strip(" ,")
    original_header = parse_column_header(header)
    new_header = parse_column_header(answer)
    if _is_header_fragment(header, answer):
        # A unit in the answer replaces the unit in the header.
        prefix = extract_unit(header)[1] if new_header.unit else header
        new_header = parse_column_header(f"{prefix} {answer}")
        if new_header.ambiguity:
            new_header = replace(new_header, property_name="")
    return ColumnOverride(
        use="result",
        property=new_header.property_name or None,
        unit=new_header.unit,
        method=new_header.method,
        # Repeating the original header also confirms the values.
        confirmed=is_confirmed or _has_same_property_and_unit(new_header, original_header),
    )


def _is_header_fragment(header: str, answer: str) -> bool:
    """Return whether `answer` only adds a unit, a method or a pH solution to `header`, instead of replacing it."""
    answer_property = parse_column_header(answer).property_name
    if not answer_property:
        return True
    # "clay" is an arbitrary probe: an answer that leaves it unchanged when appended names no property itself.
    if answer_property != "clay" and parse_column_header(f"clay {answer}").property_name == "clay":
        return True
    combined_property = parse_column_header(f"{header} {answer}").property_name
    return combined_property.startswith("ph_") and combined_property in PROPERTIES and answer_property not in PROPERTIES


def _has_same_property_and_unit(first: ParsedHeader, second: ParsedHeader) -> bool:
    return first.property_name == second.property_name and first.unit == second.unit
