"""Control charts of a check soil's logged scans."""

from collections import defaultdict

from typing_extensions import TypedDict

from loamlight.calibration.predictor import Predictor
from loamlight.core.errors import NotFoundError
from loamlight.inference.results import PropertyPrediction
from loamlight.models.manifest import ModelRef
from loamlight.quality_control.control_chart import ControlLimits, ShewhartChart, compute_control_chart
from loamlight.service.calibration.registry import CalibrationRegistry
from loamlight.spectra.samples import Sample
from loamlight.storage.check_soils import CheckScan, CheckSoilStore

# A chart is computed from the earliest scans, which determine its limits, and from the most recent scans.
_MAX_INITIAL_SCANS = 30
_MAX_RECENT_SCANS = 200

_PredictionSeries = list[tuple[CheckScan, dict[str, PropertyPrediction]]]
"""Scans in order of scan time, each with its predictions by property."""


class ControlChartPoint(TypedDict):
    """One scan of a check soil. `in_baseline` is true if the chart's limits are computed from it."""

    result_id: str
    batch_id: str
    scanned_at: str
    values: dict[str, float]
    in_baseline: bool
    failure: str | None


class ControlChart(TypedDict):
    """A check soil's chart on one instrument.

    All values are predicted with `model` and `calibration`. `limits` is empty until there are five scans.
    """

    instrument: str | None
    model: ModelRef
    calibration: str | None
    limits: dict[str, ControlLimits]
    points: list[ControlChartPoint]


class ControlChartService:
    """Computes control charts from the scans in the prediction log."""

    def __init__(self, store: CheckSoilStore, calibrations: CalibrationRegistry) -> None:
        self._store = store
        self._calibrations = calibrations

    def list_charts(self, soil_id: str, calibration_reference: str | None) -> list[ControlChart]:
        """Compute a check soil's chart for each instrument, or raise `NotFoundError`.

        Without `calibration_reference`, each chart uses the model and calibration of its most recently logged scan.
        """
        if soil_id not in {soil.id for soil in self._store.list_check_soils()}:
            raise NotFoundError(f"There is no check soil {soil_id[:100]!r}.")
        scans_by_instrument = defaultdict(list)
        for scan in self._store.list_check_scans(soil_id):
            scans_by_instrument[scan.instrument].append(scan)
        return [
            self._build_instrument_chart(instrument, scans, calibration_reference)
            for instrument, scans in scans_by_instrument.items()
        ]

    def compute_chart(
        self,
        logged_scans: list[CheckScan],
        new_scans: list[tuple[CheckScan, Sample]],
        predictor: Predictor,
        recent_count: int,
    ) -> tuple[_PredictionSeries, ShewhartChart]:
        """Chart the earliest scans, the last `recent_count` scans, and each of `new_scans` with its predecessor.

        Scans with the same digest count once, and rejected scans are omitted. `predictor` predicts every scan again, so
        that a change of calibration is not mistaken for instrument drift.
        """
        scans_by_digest: dict[str, CheckScan] = {}
        for scan in [*logged_scans, *(scan for scan, _ in new_scans)]:
            scans_by_digest.setdefault(scan.digest, scan)
        sorted_scans = sorted(scans_by_digest.values(), key=lambda scan: scan.scanned_at)
        new_samples = {scan.digest: sample for scan, sample in new_scans}

        selected_indices = {*range(_MAX_INITIAL_SCANS), *range(len(sorted_scans) - recent_count, len(sorted_scans))}
        for index, scan in enumerate(sorted_scans):
            if scan.digest in new_samples:
                selected_indices |= {index - 1, index}
        selected_scans = [scan for index, scan in enumerate(sorted_scans) if index in selected_indices]

        logged_samples = self._store.load_samples_by_result(
            [scan.result_id for scan in selected_scans if scan.digest not in new_samples]
        )
        # A logged scan's batch may have been deleted since `logged_scans` was read.
        selected_scans = [
            scan for scan in selected_scans if scan.digest in new_samples or scan.result_id in logged_samples
        ]
        samples = [new_samples.get(scan.digest) or logged_samples[scan.result_id].scans for scan in selected_scans]
        series = [
            (scan, result["predictions"])
            for scan, (result, _) in zip(selected_scans, predictor(samples), strict=True)
            if result["predictions"]
        ]
        return series, compute_control_chart([predictions for _, predictions in series])

    def _build_instrument_chart(
        self, instrument: str, scans: list[CheckScan], calibration_reference: str | None
    ) -> ControlChart:
        latest_result_id = max(scan.result_id for scan in scans)
        latest_sample = self._store.load_samples_by_result([latest_result_id])[latest_result_id]
        calibration_reference = calibration_reference or latest_sample.calibration
        model_reference = None if calibration_reference else latest_sample.model
        predictor = self._calibrations.get_predictor(model_reference, calibration_reference, allow_retired=True)
        series, chart = self.compute_chart(scans, [], predictor, _MAX_RECENT_SCANS)
        batch_ids_by_result = self._store.get_batch_ids_by_result([scan.result_id for scan, _ in series])
        points: list[ControlChartPoint] = [
            {
                "result_id": scan.result_id,
                "batch_id": batch_ids_by_result[scan.result_id],
                "scanned_at": scan.scanned_at,
                "values": {name: predictions[name]["value"] for name in chart.property_names if name in predictions},
                "in_baseline": evaluation.in_baseline,
                "failure": evaluation.failure,
            }
            for (scan, predictions), evaluation in zip(series, chart.evaluations, strict=True)
        ]
        return {
            "instrument": instrument or None,
            "model": predictor.model.reference,
            "calibration": predictor.calibrator.calibration_id if predictor.calibrator else None,
            "limits": chart.limits,
            "points": points,
        }
