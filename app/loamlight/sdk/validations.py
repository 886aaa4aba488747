"""The `Validation` class, and the functions `validate`, `draw` and `control_chart`."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from loamlight.calibration.predictor import Predictor
from loamlight.core.errors import LoamlightError
from loamlight.formats.paths import PathArgument
from loamlight.inference.results import SampleResult, get_result_sample_id
from loamlight.models.manifest import ModelRef
from loamlight.quality_control.control_chart import compute_control_chart
from loamlight.sdk.calibrations import Calibration, resolve_predictor_and_record
from loamlight.sdk.lab import ColumnsArgument, LabArgument, get_lab_sheet_paths, load_lab_data
from loamlight.sdk.models import ModelArgument
from loamlight.sdk.results import Results, import_pandas
from loamlight.sdk.spectra import SpectraArgument, format_id, read_input_spectra
from loamlight.spectra.scan import Quantity
from loamlight.validation.difference_estimator import (
    PopulationSample,
    estimate_group_means,
    match_validation_lab_values,
)
from loamlight.validation.evaluation import ValidationReport, is_validation_of, validate_predictor
from loamlight.validation.random_sampling import draw_random_samples

if TYPE_CHECKING:
    import pandas


class Validation:
    """The agreement of a calibration or an uncalibrated model with independent lab results, returned by `validate`.

    Attributes:
        report: The same report as in the HTTP API: each property's metrics, grade and points, and the `excluded`
            samples.
    """

    def __init__(self, report: ValidationReport) -> None:
        self.report = report

    def __repr__(self) -> str:
        property_names = ", ".join(self.report["properties"])
        excluded_count = len(self.report["excluded"])
        return f"<Validation of {property_names}: {self.report['samples']} samples, {excluded_count} excluded>"

    def to_pandas(self) -> "pandas.DataFrame":
        """Return one row per property, with its bias, RMSE, SEP, slope, R², RPIQ, coverage and grade, in lab units."""
        table = import_pandas().DataFrame.from_dict(self.report["properties"], orient="index")
        return table.drop(columns="points").rename_axis("property")

    def means(self, results: Results, by: str | None = None) -> "pandas.DataFrame":
        """Estimate the bias-corrected mean of each property over `results`, with its 90% interval.

        `by` is a metadata column, such as the field, and gives one mean per group and property. The validation set
        must have been drawn at random from `results`.
        """
        report = self._get_matching_report(results.model, results.calibration)
        ids_and_digests = zip(map(get_result_sample_id, results), results._scan_digests, strict=True)
        lab_values_per_result = match_validation_lab_values(report, ids_and_digests)
        population = [
            PopulationSample(result, lab_values, {})
            for result, lab_values in zip(results, lab_values_per_result, strict=True)
            if result["predictions"]
        ]
        groups = estimate_group_means(population, by)
        rows = [
            {"group": group["name"], "property": name, **mean}
            for group in groups
            for name, mean in group["properties"].items()
        ]
        table = import_pandas().DataFrame(rows)
        return table.set_index(["group", "property"]) if by else table.drop(columns="group").set_index("property")

    def _get_matching_report(self, model: ModelRef, calibration_id: str | None) -> ValidationReport:
        if not is_validation_of(self.report, model, calibration_id):
            raise LoamlightError(
                "The validation is for another calibration or model. Predict with the one that was validated."
            )
        return self.report


def validate(
    spectra: SpectraArgument,
    lab: LabArgument,
    model: ModelArgument = None,
    calibration: Calibration | PathArgument | None = None,
    *,
    columns: ColumnsArgument | None = None,
    methods: Mapping[str, str] | None = None,
    wavelengths: ArrayLike | None = None,
    ids: Iterable[Any] | None = None,
    quantity: Quantity | None = None,
    splices_nm: Iterable[float] | None = None,
    group_by: str | None = None,
    instrument: str | None = None,
) -> Validation:
    """Evaluate a calibration or an uncalibrated model against lab results that were not used to fit it.

    `calibration` is the same as for `predict`, and the other arguments are the same as for `calibrate`.

    >>> loamlight.validate("examples/scans", "examples/synthetic_lab.csv", group_by="name")
    <Validation of oc, clay: 25 samples, 0 excluded>
    """
    predictor, record = resolve_predictor_and_record(model, calibration)
    input_spectra = read_input_spectra(spectra, wavelengths, ids, quantity, splices_nm, get_lab_sheet_paths(lab))
    samples = list(input_spectra.group_into_samples(group_by, predictor.model, instrument))
    lab_data = load_lab_data(lab, input_spectra, samples, Predictor(predictor.model), columns or {}, methods or {})
    report, _ = validate_predictor(predictor, record, lab_data, None)
    return Validation(report)


def draw(ids: Iterable[Any], count: int = 30, apart_from: Iterable[Any] = ()) -> list[Any]:
    """Draw a random validation set of up to `count` of `ids`, excluding those in `apart_from`.

    The draw is deterministic: the same ids always give the same result.

    >>> len(loamlight.draw(range(100), 30, apart_from=range(80)))
    20
    """
    label_by_id = {format_id(label): label for label in ids}
    excluded_ids = {format_id(label) for label in apart_from}
    return [label_by_id[sample_id] for sample_id in draw_random_samples(label_by_id, max(count, 0), excluded_ids)]


def control_chart(results: Iterable[SampleResult]) -> "pandas.DataFrame":
    """Compute the control chart for one check soil on one instrument, from its `results` in scan order.

    The DataFrame has one row per result that has predictions, with a `failure` column that describes any failed check.
    The control limits are in `attrs["limits"]`.

    >>> results = loamlight.predict("examples/scans/synthetic_S01_*")
    >>> loamlight.control_chart(results)["in_baseline"].tolist()
    [True, True, True]
    """
    series = [(result["id"], predictions) for result in results if (predictions := result["predictions"])]
    chart = compute_control_chart([predictions for _, predictions in series])
    rows = [
        {name: predictions[name]["value"] for name in chart.property_names if name in predictions}
        | evaluation._asdict()
        for (_, predictions), evaluation in zip(series, chart.evaluations, strict=True)
    ]
    table = import_pandas().DataFrame(rows, [sample_id for sample_id, _ in series]).rename_axis("id")
    table.attrs["limits"] = chart.limits
    return table
