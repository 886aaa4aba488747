"""Record types of the prediction log. They are plain dicts at run time and schemas in OpenAPI."""

from typing_extensions import TypedDict

from loamlight.core.messages import Message
from loamlight.inference.results import SampleResult, StatusCounts
from loamlight.models.manifest import ModelRef


class BatchHeader(TypedDict):
    """A batch's metadata.

    `methods` maps each property to the lab method that its predictions refer to. `instrument` is the name that the
    client supplied, if any. `failed_checks` are also among the messages of each result that has predictions.
    """

    batch_id: str
    created_at: str
    source: str
    model: ModelRef
    calibration: str | None
    methods: dict[str, str]
    instrument: str | None
    failed_checks: list[Message]


class Batch(BatchHeader):
    """A batch with all its results, in input order."""

    results: list[SampleResult]


class BatchSummary(BatchHeader):
    """A batch with the number of results of each status."""

    counts: StatusCounts


class LoggedResult(SampleResult, BatchHeader):
    """A result with its batch's metadata. `superseded_by` is the `result_id` of the newest result for the same scans.

    It is null if this result is the newest.
    """

    scanned_at: str | None
    superseded_by: str | None


class Spectrum(TypedDict):
    """Reflectance as read, before any correction, at `wavelengths` in nm. `null` marks a missing band."""

    wavelengths: list[float]
    reflectance: list[float | None]


class MeasuredValue(TypedDict):
    """A lab value for a result's scans. `value` is the mean of any replicates, and `reported` is their cell text."""

    result_id: str
    property: str
    value: float | None
    unit: str
    method: str
    reported: str


class BatchProgress(TypedDict):
    """A request's progress. `batch_id` is null until the commit, and until then `answered` counts its results."""

    batch_id: str | None
    answered: int
