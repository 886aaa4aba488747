"""The `Calibration` class, and the functions `calibrate`, `load_calibration` and `suggest`."""

import warnings
from collections.abc import Iterable, Mapping
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from loamlight.calibration.archive import deserialize_calibration, save_archive, serialize_calibration
from loamlight.calibration.builder import build_calibration, build_transfer_calibration, resolve_model_for_fitting
from loamlight.calibration.calibrator import LocalCalibrator
from loamlight.calibration.predictor import Predictor, resolve_calibration_model
from loamlight.calibration.record import CalibrationRecord
from loamlight.calibration.report import CalibrationReport, PropertyCalibrationReport, get_fitted_properties
from loamlight.calibration.sample_selection import suggest_samples
from loamlight.core.errors import ConflictError, LoamlightError
from loamlight.core.limits import NO_LIMITS
from loamlight.formats.paths import PathArgument
from loamlight.lab.results import LabData
from loamlight.models.manifest import ModelRef
from loamlight.models.model import Model
from loamlight.sdk.lab import ColumnsArgument, LabArgument, get_lab_sheet_paths, load_lab_data
from loamlight.sdk.models import ModelArgument, get_registry_and_reference
from loamlight.sdk.results import import_pandas
from loamlight.sdk.spectra import SpectraArgument, format_id, read_input_spectra
from loamlight.spectra.samples import normalize_sample_id
from loamlight.spectra.scan import Quantity

if TYPE_CHECKING:
    import pandas

_REPORT_COLUMNS = [name for name in PropertyCalibrationReport.__annotations__ if name not in ("points", "doubt")]


class Calibration:
    """An immutable local calibration of a model to one lab's instrument, soils and methods, returned by `calibrate`.

    >>> calibration = loamlight.calibrate("examples/scans", "examples/synthetic_lab.csv", group_by="name")
    >>> calibration.report["properties"]["oc"]["verdict"]
    'calibrated'

    Attributes:
        id: The unique id, which is preserved when the calibration is saved or imported into a service.
        name: The calibration's name, by default the lab sheet's file name without its extension.
        model: The `name` and `version` of the model that the calibration was fitted for.
        samples: The number of samples that it was fitted on.
        report: The same report as in the HTTP API: each property's error metrics and verdict, how each column was
            interpreted, and the excluded samples (`left_out`).
    """

    def __init__(self, record: CalibrationRecord) -> None:
        self._record = record
        # The public attributes come from a copy, so that changing them cannot alter the record.
        summary = deepcopy(record.summary)
        self.id: str = summary["id"]
        self.name: str = summary["name"]
        self.model: ModelRef = summary["model"]
        self.samples: int = summary["samples"]
        self.report: CalibrationReport = summary["report"]
        self._predictor_by_model: dict[Model, Predictor] = {}

    def __repr__(self) -> str:
        property_names = ", ".join(get_fitted_properties(self.report))
        excluded_count = len(self.report["left_out"])
        return f"<Calibration {self.name!r} of {property_names}: {self.samples} samples, {excluded_count} excluded>"

    def to_pandas(self) -> "pandas.DataFrame":
        """Return one row per property: its verdict, grade, and cross-validated RMSE before and after, in lab units."""
        table = import_pandas().DataFrame.from_dict(self.report["properties"], orient="index")
        return table[_REPORT_COLUMNS].rename_axis("property")

    def save(self, path: PathArgument) -> None:
        """Write the calibration to one file, including its samples' scans and lab values.

        Raises:
            LoamlightError: If `path` exists and is not a calibration file.
        """
        save_archive(Path(path).expanduser(), serialize_calibration(self._record))

    def refit(self, model: ModelArgument = None) -> "Calibration":
        """Fit a new calibration to the same samples, for `model` or by default the current version of its own model."""
        target_model = _resolve_model(model, self._record)
        return Calibration(build_calibration(target_model, None, LabData(), self._record))

    def transfer(
        self,
        rescans: SpectraArgument,
        instrument: str | None = None,
        *,
        model: ModelArgument = None,
        wavelengths: ArrayLike | None = None,
        ids: Iterable[Any] | None = None,
        quantity: Quantity | None = None,
        splices_nm: Iterable[float] | None = None,
        group_by: str | None = None,
    ) -> "Calibration":
        """Return a new calibration that also covers a second instrument, or the same instrument with a new lamp.

        `rescans` are 5 to 10 of the calibration's samples, scanned on `instrument` under the same ids. The other
        arguments are the same as for `predict`. The new report's `transfers` gives the error on held-out pairs.
        """
        target_model = _resolve_model(model, self._record)
        input_spectra = read_input_spectra(rescans, wavelengths, ids, quantity, splices_nm)
        samples = input_spectra.group_into_samples(group_by, target_model, instrument)
        return Calibration(build_transfer_calibration(target_model, None, samples, self._record))

    def _get_predictor(self, requested_model: ModelArgument) -> Predictor:
        """Return a cached predictor. Raises ConflictError if the calibration was fitted for a different model."""
        model = resolve_calibration_model(*get_registry_and_reference(requested_model), self._record.summary)
        if model not in self._predictor_by_model:
            self._predictor_by_model[model] = Predictor(model, LocalCalibrator(model, self._record))
        return self._predictor_by_model[model]


def calibrate(
    spectra: SpectraArgument,
    lab: LabArgument,
    model: ModelArgument = None,
    *,
    name: str | None = None,
    extends: Calibration | None = None,
    columns: ColumnsArgument | None = None,
    methods: Mapping[str, str] | None = None,
    wavelengths: ArrayLike | None = None,
    ids: Iterable[Any] | None = None,
    quantity: Quantity | None = None,
    splices_nm: Iterable[float] | None = None,
    group_by: str | None = None,
    instrument: str | None = None,
) -> Calibration:
    """Calibrate a model to your instrument and soils. It needs at least 8 analysed samples; about 25 are recommended.

    Spectra without lab values are ignored. Unusable lab rows cause a warning, and are listed in the report.

    >>> loamlight.calibrate("examples/scans", "examples/synthetic_lab.csv", group_by="name")
    <Calibration 'synthetic_lab' of oc, clay: 25 samples, 0 excluded>

    Args:
        spectra: The same as for `predict`, as are `model` and the arguments from `wavelengths` on.
        lab: A DataFrame indexed by sample id, or the path of the lab's CSV or Excel sheet. In a DataFrame, a standard
            property name such as `oc` or `clay` implies the unit used in predictions. Any other heading must state
            its unit, as in `SOC %`.
        name: The calibration's name. Defaults to the name of `extends`, or else of the sheet's file.
        extends: An existing calibration whose samples are included in the new one.
        columns: Column overrides by heading, such as `{"SOC": "%", "Moisture": "ignore", "Core": "group"}`.
        methods: Lab methods by property, such as `{"oc": "Dry combustion"}`.

    Raises:
        LoamlightError: If no property can be calibrated, or if a column is ambiguous.
    """
    base_record = extends._record if extends else None
    target_model = _resolve_model(model, base_record)
    # Lab values are checked for plausibility against predictions: those of `extends` if it was fitted for the same
    # model, and otherwise those of the uncalibrated model.
    predictor = Predictor(target_model)
    if extends:
        with suppress(ConflictError):
            predictor = extends._get_predictor(model)
    sheet_paths = get_lab_sheet_paths(lab)
    input_spectra = read_input_spectra(spectra, wavelengths, ids, quantity, splices_nm, sheet_paths)
    samples = list(input_spectra.group_into_samples(group_by, target_model, instrument))
    lab_data = load_lab_data(lab, input_spectra, samples, predictor, columns or {}, methods or {})
    default_name = sheet_paths[0].stem if sheet_paths and not extends else None
    calibration = Calibration(build_calibration(target_model, name or default_name, lab_data, base_record))
    if excluded_samples := calibration.report["left_out"]:
        example = "{sample_id}: {reason}".format_map(excluded_samples[0])
        warnings.warn(
            f"{len(excluded_samples)} excluded from the calibration; see `report['left_out']`. {example}", stacklevel=2
        )
    return calibration


def resolve_predictor_and_record(
    model: ModelArgument, calibration: Calibration | PathArgument | None
) -> tuple[Predictor, CalibrationRecord | None]:
    """Return the predictor for the `model` and `calibration` arguments, and the calibration's record if any."""
    if calibration is None:
        return Predictor(_resolve_model(model, None)), None
    if not isinstance(calibration, Calibration):
        calibration = load_calibration(calibration)
    return calibration._get_predictor(model), calibration._record


def load_calibration(path: PathArgument) -> Calibration:
    """Load a file written by `Calibration.save` or exported by a service. Loading never executes code from the file.

    >>> loamlight.calibrate("examples/scans", "examples/synthetic_lab.csv", group_by="name").save("site.cal")
    >>> loamlight.load_calibration("site.cal").samples
    25
    """
    return Calibration(deserialize_calibration(Path(path).expanduser().read_bytes(), NO_LIMITS))


def suggest(
    spectra: SpectraArgument,
    count: int = 25,
    model: ModelArgument = None,
    *,
    analysed: Calibration | Iterable[Any] = (),
    wavelengths: ArrayLike | None = None,
    ids: Iterable[Any] | None = None,
    quantity: Quantity | None = None,
    splices_nm: Iterable[float] | None = None,
    group_by: str | None = None,
) -> list[Any]:
    """Return the ids of the `count` samples whose lab analysis would improve a calibration most, best first.

    `analysed` is either the ids that already have lab results, or a calibration to extend. The other arguments are the
    same as for `predict`.

    >>> len(loamlight.suggest("examples/scans", 10, group_by="name"))
    10
    """
    if count < 1:
        raise LoamlightError(f"`count` is {count}, and must be at least 1.")
    target_model = _resolve_model(model, None)
    input_spectra = read_input_spectra(spectra, wavelengths, ids, quantity, splices_nm)
    label_by_id = {normalize_sample_id(format_id(label)): label for label in input_spectra.ids or ()}
    samples = list(input_spectra.group_into_samples(group_by, target_model))
    if isinstance(analysed, Calibration):
        analyzed_samples = [sample.scans for sample in analysed._record.samples]
        analyzed_ids = {sample.id for sample in analysed._record.samples if sample.lab_values}
    else:
        analyzed_samples = []
        analyzed_ids = {normalize_sample_id(format_id(label)) for label in analysed}
    suggested_ids = suggest_samples(target_model, samples, count, analyzed_ids, analyzed_samples)
    return [label_by_id.get(sample_id, sample_id) for sample_id in suggested_ids]


def _resolve_model(model: ModelArgument, base_record: CalibrationRecord | None) -> Model:
    return resolve_model_for_fitting(*get_registry_and_reference(model), base_record)
