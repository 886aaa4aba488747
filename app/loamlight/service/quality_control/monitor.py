"""Instrument checks on a batch's scans of the white reference and of check soils."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from sqlalchemy.exc import IntegrityError

from loamlight.calibration.predictor import Predictor
from loamlight.core.errors import ConflictError
from loamlight.core.ids import format_timestamp, generate_id
from loamlight.core.messages import Message, create_message
from loamlight.inference.prediction import ResultWithScans
from loamlight.inference.quality_flags import CHECK_FAILED_CODE, check_white_references, collect_white_reference_scans
from loamlight.service.calibration.registry import CalibrationRegistry
from loamlight.service.quality_control.control_charts import ControlChartService
from loamlight.service.ttl_cache import TtlCache
from loamlight.spectra.samples import Sample, compute_scan_digests, get_sample_id
from loamlight.spectra.scan import Scan
from loamlight.storage.check_soils import CheckScan, CheckSoil, CheckSoilStore

_RECENT_SCANS_FOR_EVALUATION = 2
_MAX_BACKFILLED_RESULTS = 2000
"""The maximum number of logged results that are searched for scans of a newly registered check soil."""

_COUNTER_SUFFIX_PATTERN = re.compile(r"(\d{5}|[_\-. ]\d+| ?\(\d+\))?")
"""An optional counter after a sample id, such as `00012`, `_12` or ` (2)`."""

_ScansByChart = dict[tuple[str, str], list[tuple[CheckScan, Sample]]]
"""A batch's scans of check soils, by (check soil id, instrument)."""


@dataclass
class InstrumentObservations:
    """The data from a batch, or from one of its chunks, that the instrument checks need."""

    white_reference_scans: list[Scan] = field(default_factory=list)
    check_scans: list[tuple[CheckScan, Sample]] = field(default_factory=list)
    latest_scan_times: dict[str, str] = field(default_factory=dict)
    """The latest scan time by instrument. Collected only while some check soil's latest scan is a failure."""

    def record_scan_time(self, instrument: str, scanned_at: str) -> None:
        """Advance the instrument's latest scan time to `scanned_at`, if that is later."""
        self.latest_scan_times[instrument] = max(scanned_at, self.latest_scan_times.get(instrument, ""))

    def merge(self, other: "InstrumentObservations") -> None:
        """Add the observations of another chunk, in place."""
        self.white_reference_scans += other.white_reference_scans
        self.check_scans += other.check_scans
        for instrument, scanned_at in other.latest_scan_times.items():
            self.record_scan_time(instrument, scanned_at)


@dataclass(frozen=True)
class _CheckSoilState:
    soils_by_id: dict[str, CheckSoil]
    latest_failed_scans: list[CheckScan]


class QualityControlMonitor:
    """Registers check soils, and evaluates each batch's instrument checks."""

    def __init__(self, store: CheckSoilStore, calibrations: CalibrationRegistry) -> None:
        self._store = store
        self._state_cache = TtlCache(self._load_state)
        self.control_charts = ControlChartService(store, calibrations)

    def list_check_soils(self) -> list[CheckSoil]:
        """List all check soils, oldest first."""
        return self._store.list_check_soils()

    def register_check_soil(self, sample_id: str, *, from_now: bool) -> CheckSoil:
        """Register `sample_id` as a check soil. Unless `from_now`, its charts start with its already logged scans.

        Raises `ConflictError` if it is already registered.
        """
        soil = CheckSoil(generate_id(), sample_id, format_timestamp())
        existing_scans = [] if from_now else self._find_logged_check_scans(soil)
        try:
            self._store.add_check_soil(soil, existing_scans)
        except IntegrityError:
            raise ConflictError(
                f"{sample_id!r} is a check soil already. To start its charts again, remove it first."
            ) from None
        self._state_cache.wait_for_replicas()
        return soil

    def delete_check_soil(self, soil_id: str) -> None:
        """Unregister a check soil, or raise `NotFoundError`. Its results stay in the prediction log."""
        self._store.delete_check_soil(soil_id)
        self._state_cache.wait_for_replicas()

    def is_check_soil(self, sample_id: str) -> bool:
        """Return whether `sample_id` matches any registered check soil."""
        return any(matches_check_soil(soil, sample_id) for soil in self._state_cache.get().soils_by_id.values())

    def collect_observations(self, results: Sequence[ResultWithScans], logged_at: str) -> InstrumentObservations:
        """Collect the input of `evaluate_observations`. `logged_at` is the time of any scan whose file has none."""
        state = self._state_cache.get()
        observations = InstrumentObservations(collect_white_reference_scans(results))
        if not state.soils_by_id:
            return observations
        for result, prepared_scans in results:
            if result["predictions"] is None:
                continue
            first_scan = prepared_scans[0].scan
            sample_id = get_sample_id([first_scan])
            for soil in state.soils_by_id.values():
                if matches_check_soil(soil, sample_id):
                    sample = [scan.to_reflectance_scan() for scan in prepared_scans if scan.reflectance is not None]
                    check_scan = _create_check_scan(soil, result["result_id"], sample, logged_at)
                    observations.check_scans.append((check_scan, sample))
            if state.latest_failed_scans:
                observations.record_scan_time(first_scan.instrument_name or "", first_scan.scanned_at or logged_at)
        return observations

    def evaluate_observations(
        self, observations: InstrumentObservations, predictor: Predictor
    ) -> tuple[list[Message], list[CheckScan]]:
        """Return a batch's failed checks, and its scans of check soils with `failure` set.

        A check soil's last failure also applies to later scans on that instrument, unless the batch rescans the soil.
        """
        if not (observations.white_reference_scans or observations.check_scans or observations.latest_scan_times):
            return [], []
        state = self._state_cache.get()
        failures = check_white_references(observations.white_reference_scans)
        scans_by_chart = self._group_scans_by_chart(observations.check_scans)
        evaluated_scans = self._evaluate_check_scans(scans_by_chart, predictor)
        if first_failed_scan := next((scan for scan in evaluated_scans if scan.failure), None):
            failures.append(_create_failure_message(state, first_failed_scan, "In this batch"))
        for scan in state.latest_failed_scans:
            is_rescanned = (scan.soil_id, scan.instrument) in scans_by_chart
            has_later_scans = observations.latest_scan_times.get(scan.instrument, "") >= scan.scanned_at
            if has_later_scans and not is_rescanned:
                failures.append(_create_failure_message(state, scan, f"At its last scan, on {scan.scanned_at[:10]}"))
        return failures, evaluated_scans

    def wait_for_status_propagation(self, committed_scans: Sequence[CheckScan]) -> None:
        """If `committed_scans` change a check soil between passing and failing, wait until every replica sees it."""
        if not committed_scans:
            return
        failing_charts = {(scan.soil_id, scan.instrument) for scan in self._state_cache.get().latest_failed_scans}
        if any(bool(scan.failure) != ((scan.soil_id, scan.instrument) in failing_charts) for scan in committed_scans):
            self._state_cache.wait_for_replicas()

    def _find_logged_check_scans(self, soil: CheckSoil) -> list[CheckScan]:
        result_ids = self._store.find_result_ids_by_sample_prefix(soil.sample_id, _MAX_BACKFILLED_RESULTS)
        return [
            _create_check_scan(soil, sample.result_id, sample.scans, sample.logged_at)
            for sample in self._store.load_samples_by_result(result_ids).values()
            if matches_check_soil(soil, get_sample_id(sample.scans))
        ]

    def _group_scans_by_chart(self, check_scans: list[tuple[CheckScan, Sample]]) -> _ScansByChart:
        """Group `check_scans`, skipping those of a check soil that was deleted while the batch was being predicted."""
        if not check_scans:
            return {}
        registered_ids = {soil.id for soil in self.list_check_soils()}
        scans_by_chart: _ScansByChart = defaultdict(list)
        for scan, sample in check_scans:
            if scan.soil_id in registered_ids:
                scans_by_chart[scan.soil_id, scan.instrument].append((scan, sample))
        return scans_by_chart

    def _evaluate_check_scans(self, scans_by_chart: _ScansByChart, predictor: Predictor) -> list[CheckScan]:
        """Set each scan's `failure` from its control chart. A duplicate of a logged scan takes that scan's time."""
        evaluated_scans = []
        for (soil_id, instrument), new_scans in scans_by_chart.items():
            logged_scans = [scan for scan in self._store.list_check_scans(soil_id) if scan.instrument == instrument]
            series, chart = self.control_charts.compute_chart(
                logged_scans, new_scans, predictor, _RECENT_SCANS_FOR_EVALUATION
            )
            points_by_digest = {
                scan.digest: (scan.scanned_at, evaluation.failure)
                for (scan, _), evaluation in zip(series, chart.evaluations, strict=True)
            }
            for scan, _ in new_scans:
                scanned_at, failure = points_by_digest.get(scan.digest, (scan.scanned_at, None))
                evaluated_scans.append(replace(scan, scanned_at=scanned_at, failure=failure))
        return evaluated_scans

    def _load_state(self) -> _CheckSoilState:
        soils_by_id = {soil.id: soil for soil in self._store.list_check_soils()}
        failed_scans = self._store.list_latest_failed_scans() if soils_by_id else []
        return _CheckSoilState(soils_by_id, [scan for scan in failed_scans if scan.soil_id in soils_by_id])


def matches_check_soil(soil: CheckSoil, sample_id: str) -> bool:
    """Return whether `sample_id` is the soil's id in any letter case, with an optional counter, as in CHECK_00012.

    The directory of `sample_id` is ignored, unless the soil's id has one.
    """
    if "/" not in soil.sample_id:
        sample_id = sample_id.rpartition("/")[2]
    prefix, suffix = sample_id[: len(soil.sample_id)], sample_id[len(soil.sample_id) :]
    return prefix.casefold() == soil.sample_id.casefold() and bool(_COUNTER_SUFFIX_PATTERN.fullmatch(suffix))


def _create_check_scan(soil: CheckSoil, result_id: str, sample: Sample, logged_at: str) -> CheckScan:
    return CheckScan(
        soil_id=soil.id,
        result_id=result_id,
        instrument=sample[0].instrument_name or "",
        scanned_at=sample[0].scanned_at or logged_at,
        digest=compute_scan_digests(sample)[0],
    )


def _create_failure_message(state: _CheckSoilState, scan: CheckScan, time_phrase: str) -> Message:
    soil = state.soils_by_id.get(scan.soil_id)
    soil_name = soil.sample_id if soil else ""
    instrument_phrase = f" on instrument {scan.instrument}" if scan.instrument else ""
    return create_message(
        CHECK_FAILED_CODE,
        f"{time_phrase}, the check soil {soil_name} failed{instrument_phrase}: {scan.failure}. "
        "Scan it again. If the instrument has changed, give it a new name and transfer the calibration.",
    )
