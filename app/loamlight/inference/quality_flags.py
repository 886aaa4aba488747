"""The white reference check of a batch, and the downgrading of its results after a failed instrument check."""

from collections.abc import Iterable, Sequence
from typing import cast

from loamlight.core.messages import Message, create_message
from loamlight.inference.prediction import ResultWithScans
from loamlight.inference.results import SampleResult, StatusCounts, is_white_reference
from loamlight.spectra.scan import Scan
from loamlight.spectra.white_reference import build_white_reference_report

CHECK_FAILED_CODE = "check_failed"


def collect_white_reference_scans(results: Iterable[ResultWithScans]) -> list[Scan]:
    """Return the first scan of each white reference result, converted to reflectance."""
    return [scans[0].to_reflectance_scan() for result, scans in results if is_white_reference(result)]


def check_white_references(scans: list[Scan]) -> list[Message]:
    """Return a `check_failed` message if the white reference `scans` exceed the limit, else an empty list."""
    if not scans:
        return []
    report = build_white_reference_report(scans)
    if report["passed"]:
        return []
    max_deviation = max(*(scan["deviation"] for scan in report["white_references"]), report["drift"] or 0)
    text = (
        f"The white reference panel deviated by {max_deviation:.1%} in this batch, over the limit of "
        f"{report['limit']:.0%}. Clean it, take a new white reference, and scan the samples again."
    )
    return [create_message(CHECK_FAILED_CODE, text)]


def flag_quality_failures(results: Iterable[SampleResult], failures: list[Message]) -> None:
    """If there are `failures`, prepend them to each accepted result and make it unfamiliar and "screening only".

    The results are modified in place, and keep their values and intervals.
    """
    if not failures:
        return
    for result in results:
        if result["predictions"] is not None:
            result["status"] = "unfamiliar"
            result["messages"] = failures + result["messages"]
            for prediction in result["predictions"].values():
                prediction["grade"] = "screening only"


def sum_status_counts(chunk_counts: Sequence[StatusCounts], *, has_quality_failure: bool) -> StatusCounts:
    """Sum the counts of a batch's chunks, which were taken before `flag_quality_failures`.

    With `has_quality_failure`, the "ok" results count as "unfamiliar".
    """
    count_dicts = cast(Sequence[dict[str, int]], chunk_counts)
    totals = cast(StatusCounts, {status: sum(counts[status] for counts in count_dicts) for status in count_dicts[0]})
    return totals | {"ok": 0, "unfamiliar": totals["ok"] + totals["unfamiliar"]} if has_quality_failure else totals
