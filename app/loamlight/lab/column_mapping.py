"""The mapping from a lab sheet's columns to roles, properties and units, which a user can preview and override."""

from dataclasses import dataclass, field

from typing_extensions import TypedDict

from loamlight.core.errors import LoamlightError
from loamlight.lab.column_overrides import ColumnRole
from loamlight.lab.results import ColumnSummary, ExcludedSample

_MAX_REPORTED_PROBLEMS = 50


class CellExample(TypedDict):
    """A cell's text, its `value` in the stored unit, and the value `expected` from the sample's spectrum."""

    sample_id: str
    cell: str
    value: float | None
    expected: float | None


@dataclass
class ColumnMapping:
    """How one column is interpreted. `question` is set while the user must resolve an ambiguity."""

    heading: str
    use: ColumnRole = "ignore"
    property: str | None = None
    unit: str | None = None
    """The unit used in the sheet. Multiplying by `factor` converts it to `stored_unit`."""
    factor: float | None = None
    stored_unit: str | None = None
    method: str | None = None
    only: str | None = None
    of: str | None = None
    confirmed: bool = False
    question: str | None = None
    notes: list[str] = field(default_factory=list)
    cells: list[str] = field(default_factory=list)
    """The first distinct cell texts of the column."""
    examples: list[CellExample] = field(default_factory=list)

    def set_question(self, question: str) -> None:
        """Set `question`, unless the column already has one."""
        self.question = self.question or question

    def summarize(self) -> ColumnSummary:
        """Return the column's entry for a calibration or validation report."""
        return {
            "column": self.heading,
            "property": self.property if self.use == "result" else None,
            "unit": self.stored_unit,
            "factor": self.factor,
            "note": " ".join(self.notes),
        }


@dataclass
class SheetMapping:
    """The mappings of a sheet's columns, with the row counts and problems collected while applying them."""

    columns: list[ColumnMapping]
    row_count: int = 0
    """The number of data rows that have a sample id."""
    matched_row_count: int = 0
    """The number of data rows that match a scanned sample."""
    problems: list[str] = field(default_factory=list)
    """Errors that no column override can resolve, so the sheet itself must be corrected."""
    hints: list[str] = field(default_factory=list)
    excluded_samples: list[ExcludedSample] = field(default_factory=list)

    def get_columns_by_role(self, role: ColumnRole) -> list[ColumnMapping]:
        return [column for column in self.columns if column.use == role]

    def require_resolved(self) -> None:
        """Raise UnresolvedSheetError if a column has a question or the sheet has problems."""
        questions = {column.heading: column.question for column in self.columns if column.question}
        if questions or self.problems:
            raise UnresolvedSheetError(questions, self.problems)


class UnresolvedSheetError(LoamlightError):
    """A lab sheet has ambiguous columns (`questions`, by heading) or invalid content (`problems`)."""

    def __init__(self, questions: dict[str, str], problems: list[str]) -> None:
        self.questions = questions
        self.problems = problems[:_MAX_REPORTED_PROBLEMS]
        sentences = self.problems + [f"Column {heading!r}: {question}" for heading, question in questions.items()]
        if len(problems) > _MAX_REPORTED_PROBLEMS:
            sentences.append(f"There are {len(problems) - _MAX_REPORTED_PROBLEMS} more problems.")
        if questions:
            sentences.append(
                "Answer by heading in `columns` (--column on the command line), with the property, the unit or both, "
                "or with 'ignore'."
            )
        super().__init__(" ".join(sentences))
