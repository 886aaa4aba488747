"""The `Results` class, which `predict` returns."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from loamlight.calibration.predictor import Predictor
from loamlight.core.errors import LoamlightError
from loamlight.inference.results import SampleResult, format_status_counts
from loamlight.models.manifest import ModelRef
from loamlight.sdk.spectra import format_id

if TYPE_CHECKING:
    import pandas

_COLUMN_SUFFIX_BY_FIELD = {"value": "", "lower": "_lower", "upper": "_upper", "grade": "_grade"}


class Results(Sequence[SampleResult]):
    """A sequence of one result per sample, in input order. Each result is a dict, as in the HTTP API's response.

    >>> results = loamlight.predict("examples/scans", group_by="name")
    >>> results[1]["id"], results[1]["predictions"]["oc"]["unit"]
    ('synthetic_S02', 'g/kg')

    Attributes:
        model: The `name` and `version` of the model that made the predictions.
        calibration: The id of the calibration that was applied, or None.
        methods: The lab method whose result each property's values estimate.
        units: The unit of each property.
    """

    def __init__(
        self, results: list[SampleResult], scan_digests: list[list[str]], predictor: Predictor, ids: list[Any] | None
    ) -> None:
        self._results = results
        self._scan_digests = scan_digests
        self._label_by_id = {format_id(label): label for label in ids or ()}
        self.model: ModelRef = predictor.model.reference
        self.calibration: str | None = predictor.calibrator.calibration_id if predictor.calibrator else None
        self.methods: dict[str, str] = dict(predictor.methods)
        self.units: dict[str, str] = predictor.units

    @overload
    def __getitem__(self, index: int) -> SampleResult: ...

    @overload
    def __getitem__(self, index: slice) -> list[SampleResult]: ...

    def __getitem__(self, index: int | slice) -> SampleResult | list[SampleResult]:
        return self._results[index]

    def __len__(self) -> int:
        return len(self._results)

    def __repr__(self) -> str:
        suffix = ", calibrated" if self.calibration else ""
        return f"<Results of {self.model['name']}{suffix}: {format_status_counts(self._results)}>"

    def to_pandas(self) -> "pandas.DataFrame":
        """Return a DataFrame with one row per result, indexed by id.

        After `status`, each property has four columns, such as `oc`, `oc_lower`, `oc_upper` and `oc_grade`. A missing
        value, as for a rejected scan, is NaN, and the columns `codes` and `messages` give the reason.

        >>> table = loamlight.predict("examples/scans", group_by="name").to_pandas()
        >>> table.loc["synthetic_S01", ["oc", "oc_lower", "oc_upper"]].notna().all().item()
        True
        """
        pandas = import_pandas()
        columns: dict[str, Any] = {"status": [result["status"] for result in self._results]}
        for name in self.methods:
            predictions: list[Mapping[str, Any]] = [
                (result["predictions"] or {}).get(name, {}) for result in self._results
            ]
            for field_name, suffix in _COLUMN_SUFFIX_BY_FIELD.items():
                cells = [prediction.get(field_name) for prediction in predictions]
                columns[name + suffix] = cells if field_name == "grade" else np.array(cells, float)
        columns["texture_class"] = [result["texture_class"] for result in self._results]
        ranges_nm = np.array([result.get("range_nm", (np.nan, np.nan)) for result in self._results], float)
        columns["from_nm"], columns["to_nm"] = ranges_nm.T
        columns["codes"] = [" ".join(message["code"] for message in result["messages"]) for result in self._results]
        columns["messages"] = [" ".join(message["text"] for message in result["messages"]) for result in self._results]
        ids = [self._label_by_id.get(result["id"], result["id"]) for result in self._results]
        return pandas.DataFrame(columns, pandas.Index(ids, name="id", tupleize_cols=False))


def import_pandas() -> Any:
    """Import pandas, which is an optional dependency. Raises LoamlightError if it is not installed."""
    try:
        import pandas
    except ModuleNotFoundError as error:
        raise LoamlightError("`to_pandas` needs pandas: python -m pip install pandas") from error
    return pandas
