"""The result types of a prediction, which are plain dicts at run time and schemas in OpenAPI, and queries on them."""

from collections.abc import Iterable
from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict

from loamlight.core.messages import Message
from loamlight.models.manifest import Grade
from loamlight.spectra.samples import normalize_sample_id
from loamlight.spectra.scan import Quantity

ResultStatus = Literal["ok", "unfamiliar", "rejected"]


class PropertyPrediction(TypedDict):
    """A predicted value with its 90% prediction interval.

    The value is a median, so for a skewed property the mean of the predictions is below the mean of the lab values.

    `open_ended` marks a value that is rare in the training data. One bound is then the property's limit.

    `below_limit` is the lab method's resolution, present when the value is below it: display such a value as "< limit".
    """

    value: float
    lower: float
    upper: float
    unit: str
    grade: Grade
    calibrated: bool
    derived: NotRequired[bool]
    below_limit: NotRequired[float]
    open_ended: NotRequired[bool]
    caveat: NotRequired[str]


class ReplicateScan(TypedDict):
    """One replicate scan of a sample. `left_out` is the reason that it was excluded from the average, or null."""

    id: str
    metadata: dict[str, Any] | None
    left_out: Message | None


class ReplicateSummary(TypedDict):
    """A sample's replicate scans. `spread` is the relative standard deviation of the accepted scans' reflectance."""

    scans: list[ReplicateScan]
    spread: float | None


class SampleResult(TypedDict):
    """The result for one sample. A rejected result has no predictions, and its first message is the cause.

    `range_nm` is the first and last wavelength that the prediction used. A message lists any gaps between them.
    """

    result_id: str
    id: str
    sample_id: str | None
    metadata: dict[str, Any] | None
    status: ResultStatus
    quantity: Quantity | None
    messages: list[Message]
    predictions: dict[str, PropertyPrediction] | None
    texture_class: str | None
    repeats: ReplicateSummary | None
    range_nm: NotRequired[list[float]]


class StatusCounts(TypedDict):
    """The number of results by status. White reference scans are counted separately, and not as rejected."""

    ok: int
    unfamiliar: int
    rejected: int
    white_reference: int


def has_white_reference_message(messages: list[Message]) -> bool:
    """Return whether any of `messages` has the code `white_reference`."""
    return any(message["code"] == "white_reference" for message in messages)


def is_white_reference(result: SampleResult) -> bool:
    """Return whether `result` was rejected as a scan of the white reference panel."""
    return result["status"] == "rejected" and has_white_reference_message(result["messages"])


def get_result_sample_id(result: SampleResult) -> str:
    """Return the lookup key of the result's sample: its `sample_id`, or else its normalised `id`."""
    return result["sample_id"] or normalize_sample_id(result["id"])


def collect_metadata_keys(results: Iterable[SampleResult]) -> list[str]:
    """Return the distinct metadata keys of `results`, in order of first occurrence."""
    return list(dict.fromkeys(key for result in results for key in result["metadata"] or ()))


def count_statuses(results: Iterable[SampleResult]) -> StatusCounts:
    """Count `results` by status, with white reference scans as a separate category."""
    counts: StatusCounts = {"ok": 0, "unfamiliar": 0, "rejected": 0, "white_reference": 0}
    for result in results:
        counts["white_reference" if is_white_reference(result) else result["status"]] += 1
    return counts


def format_status_counts(results: Iterable[SampleResult]) -> str:
    """Format the non-zero status counts of `results`, as in "12 ok, 1 white reference"."""
    counts = count_statuses(results)
    return ", ".join(f"{count} {status.replace('_', ' ')}" for status, count in counts.items() if count)
