"""Pydantic models of the JSON request bodies, and their conversion to scans and lab data."""

import json
from collections.abc import Sequence
from typing import Annotated, Any, Self

import numpy as np
import orjson
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from loamlight.core.arrays import to_float32_array
from loamlight.core.errors import LoamlightError
from loamlight.core.ids import NO_NUL_PATTERN
from loamlight.core.limits import Limits
from loamlight.formats.synthetic import simulate_soil_reflectance
from loamlight.lab.inline_values import InlineLabEntry, build_inline_lab_data
from loamlight.lab.property_keys import parse_property_key
from loamlight.lab.results import LabData
from loamlight.spectra.grid import GRID_BY_BAND_COUNT, BandOrder, get_band_order
from loamlight.spectra.samples import Sample, group_by_sample_id
from loamlight.spectra.scan import Quantity, Scan, create_rejected_scan

BoundedText = Annotated[str, Field(max_length=500, pattern=NO_NUL_PATTERN)]
InstrumentName = Annotated[
    str | None,
    Field(
        max_length=100,
        pattern=NO_NUL_PATTERN,
        description="The instrument's name. Defaults to the serial number in each file",
    ),
]
StrictNumber = Annotated[float, Field(strict=True)]
WavelengthNm = Annotated[float, Field(strict=True, gt=0, lt=1e9)]


def _validate_metadata(metadata: dict[str, Any]) -> dict[str, Any]:
    """Reject `metadata` that cannot be stored as JSON: non-finite floats, and integers wider than 64 bits."""
    try:
        json.dumps(metadata, allow_nan=False)
        orjson.dumps(metadata)
    except (ValueError, TypeError):
        raise ValueError("send null instead of NaN or Infinity, and integers wider than 64 bits as strings") from None
    return metadata


def build_example_config(example_body: dict[str, Any]) -> ConfigDict:
    """Build a model config that makes Swagger UI prefill `example_body` instead of "string" in every field."""
    return ConfigDict(json_schema_extra={"examples": [example_body]})


def _build_predict_example() -> dict[str, Any]:
    wavelengths_nm = np.arange(400.0, 2501, 10)
    values = simulate_soil_reflectance(wavelengths_nm).round(5).tolist()
    return {"spectra": [{"id": "synthetic-example", "values": values}], "wavelengths": wavelengths_nm.tolist()}


def _build_calibration_example() -> dict[str, Any]:
    wavelengths_nm = np.arange(420.0, 2451, 10)
    spectra = []
    for number in range(1, 9):
        # Multiplying by 5 and 3 modulo 8 permutes the levels, so clay and iron are not collinear with humus.
        humus = number / 9
        clay = number * 5 % 8 / 9
        iron = number * 3 % 8 / 9
        values = simulate_soil_reflectance(wavelengths_nm, humus, clay, iron).round(4).tolist()
        spectra.append({"id": f"synthetic-{number}", "values": values, "lab": {"oc": 6 + 3 * number}})
    return {"name": "Synthetic example", "spectra": spectra, "wavelengths": wavelengths_nm.tolist()}


class BaseRequest(BaseModel):
    """A request that rejects unknown fields and non-finite numbers."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)


class SpectrumInput(BaseRequest):
    """One scan's band values, with its identifiers and metadata."""

    # The JSON parsers may replace this list with a NumPy array after validation.
    values: list[StrictNumber | None] = Field(
        fail_fast=True, description="One value per band. `null` is a missing band"
    )
    id: BoundedText | None = Field(None, description="Defaults to `sample_id`, or to the spectrum's 1-based index")
    sample_id: BoundedText | None = Field(
        None, description="Scans with the same `sample_id` are averaged into one result"
    )
    metadata: Annotated[dict[str, Any], AfterValidator(_validate_metadata)] | None = None


def _create_scan(spectrum: SpectrumInput, name: str, band_order: BandOrder | None) -> Scan:
    """Create a scan on the grid of `band_order`, or on the standard grid for its band count if that is None.

    Returns a rejected scan if the band count does not match.
    """
    band_count = len(spectrum.values)
    if band_order:
        if band_count == len(band_order):
            return Scan(name, band_order.grid, band_order.reorder_values(to_float32_array(spectrum.values)))
        message = (
            f"The spectrum has {band_count} values for {len(band_order)} wavelengths. Send null for a missing band."
        )
    elif band_count in GRID_BY_BAND_COUNT:
        return Scan(name, GRID_BY_BAND_COUNT[band_count], to_float32_array(spectrum.values))
    else:
        message = f"The spectrum has {band_count} values. Send `wavelengths` with any length but 2151 and 4200."
    return create_rejected_scan(name, "unreadable", message)


class SpectraRequest(BaseRequest):
    """The fields shared by all requests that contain spectra."""

    spectra: Sequence[SpectrumInput]
    wavelengths: list[WavelengthNm] | None = Field(
        None,
        min_length=2,
        fail_fast=True,
        description="In nm, in any order. If omitted, 2151 values mean 350–2500 nm and 4200 mean 400–2499.5 nm",
    )
    quantity: Quantity | None = Field(
        None, description="What `values` measure. Absorbance is log10(1/R). Inferred by default"
    )
    splices_nm: list[WavelengthNm] | None = Field(None, max_length=8, description="Each detector's last wavelength")
    model: BoundedText | None = Field(None, description="A model's name or `name@version`")
    instrument: InstrumentName = None

    def to_scans(self, limits: Limits) -> list[Scan]:
        """Convert each spectrum to a scan. A spectrum with the wrong band count becomes a rejected scan.

        Raises LimitExceededError above `max_spectra` or `max_bands`, and LoamlightError for invalid `wavelengths`.
        """
        limits.enforce("max_spectra", len(self.spectra))
        band_counts = (len(spectrum.values) for spectrum in self.spectra)
        limits.enforce("max_bands", max(len(self.wavelengths or ()), *band_counts))
        try:
            band_order = get_band_order(self.wavelengths) if self.wavelengths else None
        except LoamlightError as error:
            raise LoamlightError(f"`wavelengths`: {error}") from None
        scans = []
        for number, spectrum in enumerate(self.spectra, 1):
            scan = _create_scan(spectrum, spectrum.id or spectrum.sample_id or str(number), band_order)
            scan.apply_defaults(self.quantity, self.splices_nm)
            scan.sample_id = spectrum.sample_id or None
            scan.metadata = spectrum.metadata
            scan.instrument = self.instrument or None
            scans.append(scan)
        return scans


class PredictRequest(SpectraRequest):
    """Spectra to predict soil properties from."""

    model_config = build_example_config(_build_predict_example())

    spectra: list[SpectrumInput] = Field(min_length=1, fail_fast=True)
    calibration: BoundedText | None = Field(
        None, description="A calibration's id or name. `model` then defaults to that calibration's model"
    )

    def to_samples(self, limits: Limits) -> list[Sample]:
        """Convert the spectra to scans, and group replicates by `sample_id`."""
        return group_by_sample_id(self.to_scans(limits))


class LabSpectrumInput(SpectrumInput):
    """One scan with the lab's reference values for its sample."""

    lab: dict[BoundedText, StrictNumber | BoundedText | None] = Field(
        {},
        description='Lab values by property, in the units of the predictions. "<0.5" counts as half the limit',
        examples=[{"oc": 14.2}],
    )
    group: BoundedText | None = Field(
        None, description="Cross-validation holds out samples with the same `group` together, such as a core's layers"
    )


class CalibrationRequest(SpectraRequest):
    """Spectra with lab values, to fit a calibration or to run a validation."""

    model_config = build_example_config(_build_calibration_example())

    spectra: list[LabSpectrumInput] = Field(min_length=1, fail_fast=True)
    name: BoundedText | None = Field(
        None, min_length=1, description="Need not be unique. Defaults to the name of the calibration in `extends`"
    )
    methods: dict[BoundedText, BoundedText] = Field({}, description="The lab method, by property")
    units: dict[BoundedText, BoundedText] = Field(
        {}, description="The unit of the `lab` values, by property, where it differs from that of the predictions"
    )
    extends: BoundedText | None = Field(None, description="The id or name of a calibration whose samples to include")
    confirmed: list[BoundedText] = Field(
        [], description="Properties whose lab values are correct although they fail the plausibility check"
    )
    calibration: None = Field(None, description="Must be null. Use `extends`")

    @model_validator(mode="after")
    def _check_property_keys(self) -> Self:
        referenced_keys = {*self.methods, *self.units, *self.confirmed}
        unknown_keys = referenced_keys.difference(*(spectrum.lab for spectrum in self.spectra))
        if unknown_keys:
            raise ValueError(
                f"`methods`, `units` or `confirmed` names {unknown_keys.pop()!r}, which no spectrum has in `lab`"
            )
        return self

    @property
    def confirmed_properties(self) -> list[str]:
        """The canonical property name of each key in `confirmed`."""
        parsed_keys = (parse_property_key(key, {}, {}) for key in self.confirmed)
        return [property_name for property_name, _, _ in parsed_keys]

    def to_lab_data(self, limits: Limits) -> LabData:
        """Convert the spectra and their `lab` values to samples with lab values in the standard units."""
        scans = self.to_scans(limits)
        entries = [
            InlineLabEntry(scan, spectrum.lab, spectrum.group)
            for scan, spectrum in zip(scans, self.spectra, strict=True)
        ]
        return build_inline_lab_data(entries, self.units, self.methods)


class RepredictRequest(BaseRequest):
    """The options for predicting again from a logged batch's scans."""

    model_config = build_example_config({"model": "default"})

    model: BoundedText | None = None
    calibration: BoundedText | None = None
    group_by: BoundedText | None = Field(None, description="Defaults to the grouping of the logged batch")
    instrument: InstrumentName = None


class TransferRequest(BaseRequest):
    """The logged rescans with which to transfer a calibration to another instrument."""

    model_config = build_example_config({"batches": ["the id of the batch of rescans"], "instrument": "second"})

    batches: list[BoundedText] = Field(
        min_length=1, max_length=100, description="The ids of the batches that contain the rescans"
    )
    instrument: InstrumentName = None
    name: BoundedText | None = None


class BatchMeansRequest(BaseRequest):
    """The options for estimating a batch's means."""

    model_config = build_example_config({"validation": None, "by": None})

    validation: BoundedText | None = Field(
        None, description="The id of a validation on random samples of this batch. Required for an interval"
    )
    by: BoundedText | None = Field(None, description="The metadata key to group samples by, such as a field name")


class CheckSoilRequest(BaseRequest):
    """A sample id to register as a check soil."""

    model_config = build_example_config({"sample_id": "CHECK"})

    sample_id: BoundedText = Field(
        min_length=1, max_length=100, description="The id of the check soil's scans, with or without a counter suffix"
    )
    from_now: bool = Field(False, description="Exclude scans that are already logged from the control charts")


class CalibrationUpdateRequest(BaseRequest):
    """The changes to a calibration. An omitted field is unchanged."""

    model_config = build_example_config({"retired": False})

    name: BoundedText | None = Field(None, min_length=1)
    retired: bool | None = Field(None, description="A retired calibration cannot be used for new predictions")


class RefitRequest(BaseRequest):
    """The options for refitting a calibration."""

    model_config = build_example_config({"model": "default"})

    model: BoundedText | None = Field(None, description="Defaults to the current version of the calibration's model")
    name: BoundedText | None = None
