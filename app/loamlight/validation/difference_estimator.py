"""The difference estimator of a batch's mean: the mean prediction minus the mean error of a random sample.

Särndal, Swensson and Wretman (1992), Model Assisted Survey Sampling, section 6.3.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import orjson
from typing_extensions import TypedDict

from loamlight.core.arrays import Float64Array
from loamlight.core.errors import LoamlightError
from loamlight.core.rounding import round_significant
from loamlight.inference.distributions import compute_t_quantile
from loamlight.inference.results import SampleResult, collect_metadata_keys
from loamlight.models.intervals import NOMINAL_COVERAGE
from loamlight.soil.properties import PROPERTIES
from loamlight.validation.evaluation import ValidationReport

MIN_VALIDATED_SAMPLES = 5

_MAX_GROUP_COUNT = 1000
_MAX_KEYS_IN_MESSAGE = 20
# The validated samples count as non-random if their mean prediction is more standard errors than this from the mean
# prediction of the population that they were drawn from.
_MAX_SELECTION_Z_SCORE = 3.5

_TOO_FEW_SAMPLES_NOTE = (
    f"No interval can be given without lab results for at least {MIN_VALIDATED_SAMPLES} random samples of this batch. "
    "The predictions share a bias that averaging does not remove."
)
_BATCH_ERRORS_NOTE = (
    f"Fewer than {MIN_VALIDATED_SAMPLES} of the group's samples were validated, so its bias may be as large as a "
    "single sample's error."
)
_NON_RANDOM_NOTE = (
    "No interval can be given: the validated samples differ too much from the rest to have been drawn at random."
)


class MeanEstimate(TypedDict):
    """The estimated mean lab value of one property over `samples` samples.

    `lower` to `upper` is its 90% confidence interval. `predicted` is the uncorrected mean of the predictions, and
    `validated` the number of these samples in the validation. `note` explains a missing or widened interval.
    """

    mean: float
    lower: float | None
    upper: float | None
    unit: str
    predicted: float
    samples: int
    validated: int
    note: str | None


class GroupMeans(TypedDict):
    """One group's means by property. `name` is null for the whole batch, or for the samples without the key."""

    name: str | None
    samples: int
    properties: dict[str, MeanEstimate]


class PopulationSample(NamedTuple):
    """A predicted sample, with its lab values from the validation and from any other source."""

    result: SampleResult
    validation_lab_values: Mapping[str, float]
    other_lab_values: Mapping[str, float]


class _PropertyValues(NamedTuple):
    """One property's values for the samples that have a prediction of it. Each is (n_samples,), NaN where missing."""

    predictions: Float64Array
    validation_lab_values: Float64Array
    other_lab_values: Float64Array

    def compute_errors(self) -> Float64Array:
        """Return prediction − lab value for the validated samples."""
        errors = self.predictions - self.validation_lab_values
        return errors[~np.isnan(errors)]


def match_validation_lab_values(
    validation: ValidationReport, samples: Iterable[tuple[str, Collection[str]]]
) -> list[dict[str, float]]:
    """Return each sample's lab values in `validation`, given its id and its scans' digests.

    Ids are reused, so a sample matches only if it also has a scan in common with the validated one.
    """
    digests_by_id: defaultdict[str, set[str]] = defaultdict(set)
    for validated_sample in validation["used"]:
        digests_by_id[validated_sample["sample_id"]].update(validated_sample["scans"])
    lab_values_by_id: defaultdict[str, dict[str, float]] = defaultdict(dict)
    for name, property_report in validation["properties"].items():
        for point in property_report["points"]:
            lab_values_by_id[point["sample_id"]][name] = point["lab"]
    return [
        {} if digests_by_id[sample_id].isdisjoint(scan_digests) else lab_values_by_id[sample_id]
        for sample_id, scan_digests in samples
    ]


def estimate_group_means(population: Sequence[PopulationSample], group_key: str | None) -> list[GroupMeans]:
    """Estimate each property's mean for each value of the metadata key `group_key`, or for the whole `population`.

    Raises LoamlightError if `population` is empty, or if `group_key` is unknown or has too many values.
    """
    if not population:
        raise LoamlightError("The batch has no sample with predictions.")
    samples_by_group = _group_by_metadata(population, group_key)
    units = {
        name: prediction["unit"]
        for sample in population
        for name, prediction in (sample.result["predictions"] or {}).items()
    }
    batch_errors = {name: _collect_property_values(population, name).compute_errors() for name in units}
    group_means: list[GroupMeans] = []
    for group_name, samples in samples_by_group.items():
        estimates = {}
        for name, unit in units.items():
            values = _collect_property_values(samples, name)
            if len(values.predictions):
                estimates[name] = _estimate_mean(name, unit, values, batch_errors[name])
        group_means.append({"name": group_name, "samples": len(samples), "properties": estimates})
    return group_means


def _group_by_metadata(
    population: Sequence[PopulationSample], group_key: str | None
) -> dict[str | None, list[PopulationSample]]:
    """Group the samples by their value of `group_key`. Values other than strings and None are named by their JSON."""
    if not group_key:
        return {None: list(population)}
    metadata_keys = collect_metadata_keys(sample.result for sample in population)
    if group_key not in metadata_keys:
        available_keys = ", ".join(metadata_keys[:_MAX_KEYS_IN_MESSAGE]) or "none"
        raise LoamlightError(f"No sample has the metadata {group_key!r}. Available keys: {available_keys}.")
    samples_by_group = defaultdict(list)
    for sample in population:
        value = (sample.result["metadata"] or {}).get(group_key)
        group_name = value if value is None or isinstance(value, str) else orjson.dumps(value).decode()
        samples_by_group[group_name].append(sample)
    if len(samples_by_group) > _MAX_GROUP_COUNT:
        raise LoamlightError(f"{group_key!r} has over {_MAX_GROUP_COUNT:,} values. Choose a column such as the field.")
    return samples_by_group


def _collect_property_values(samples: Sequence[PopulationSample], name: str) -> _PropertyValues:
    rows = [
        (prediction["value"], sample.validation_lab_values.get(name, np.nan), sample.other_lab_values.get(name, np.nan))
        for sample in samples
        if (prediction := (sample.result["predictions"] or {}).get(name))
    ]
    return _PropertyValues(*np.array(rows).reshape(-1, len(_PropertyValues._fields)).T)


def _estimate_mean(name: str, unit: str, values: _PropertyValues, batch_errors: Float64Array) -> MeanEstimate:
    """Estimate one group's mean. `batch_errors` are the errors of the validated samples in all groups.

    For N samples, of which m have no lab value, and n validation errors with mean ē and standard deviation s:

        mean = (Σ lab values + Σ (prediction − ē) over the m samples) / N
        half-width = t(n − 1) · s · √(1/n + 1/m) · m / N

    Lab values from outside the validation are not a random sample, so they replace their own predictions but do not
    contribute to ē.
    """
    predictions, validation_lab_values, other_lab_values = values
    errors = values.compute_errors()
    mean_prediction = round_significant(predictions.mean())
    estimate: MeanEstimate = {
        "mean": mean_prediction,
        "lower": None,
        "upper": None,
        "unit": unit,
        "predicted": mean_prediction,
        "samples": len(predictions),
        "validated": len(errors),
        "note": None,
    }
    if len(batch_errors) < MIN_VALIDATED_SAMPLES:
        return estimate | {"note": _TOO_FEW_SAMPLES_NOTE}
    is_validated = ~np.isnan(validation_lab_values)
    lab_values = np.where(is_validated, validation_lab_values, other_lab_values)
    is_unmeasured = np.isnan(lab_values)
    if len(errors) < MIN_VALIDATED_SAMPLES:
        # Use the whole batch's errors. The group's samples may all have the same error, so 1 replaces 1/m.
        errors = batch_errors
        variance_factor = 1 + 1 / len(errors)
        estimate["note"] = _BATCH_ERRORS_NOTE
    elif _has_selection_bias(predictions[is_validated], predictions[is_validated | is_unmeasured]):
        return estimate | {"note": _NON_RANDOM_NOTE}
    else:
        variance_factor = 1 / len(errors) + 1 / max(is_unmeasured.sum(), 1)
    mean = np.where(is_unmeasured, predictions - errors.mean(), lab_values).mean()
    t_quantile = compute_t_quantile((1 + NOMINAL_COVERAGE) / 2, len(errors) - 1)
    half_width = t_quantile * errors.std(ddof=1) * variance_factor**0.5 * is_unmeasured.mean()
    bounds = (PROPERTIES[name].minimum, PROPERTIES[name].maximum) if name in PROPERTIES else (-np.inf, np.inf)
    rounded_mean, lower, upper = map(round_significant, np.clip([mean, mean - half_width, mean + half_width], *bounds))
    return estimate | {"mean": rounded_mean, "lower": lower, "upper": upper}


def _has_selection_bias(sample_predictions: Float64Array, population_predictions: Float64Array) -> bool:
    """Return whether a z-test rejects that `sample_predictions` are a random sample of `population_predictions`."""
    mean_difference = abs(sample_predictions.mean() - population_predictions.mean())
    max_difference = _MAX_SELECTION_Z_SCORE * population_predictions.std() / len(sample_predictions) ** 0.5
    return bool(mean_difference > max_difference)
