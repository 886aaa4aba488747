"""Converting a stored calibration of any version, from the database or a `.cal` file, to the current form."""

from loamlight.calibration.parameters import CalibrationParameters
from loamlight.calibration.record import CalibrationRecord
from loamlight.calibration.report import CalibrationDetail, CalibrationReport, clamp_unvalidated_grade
from loamlight.lab.results import LabSample


def upgrade_stored_report(report: CalibrationReport) -> CalibrationReport:
    """Cap the grades, since version 0.1.0 stored `quantitative` without a validation."""
    properties = {
        name: entry | {"grade": clamp_unvalidated_grade(entry["grade"])} for name, entry in report["properties"].items()
    }
    return report | {"properties": properties}


def load_stored_record(
    summary: CalibrationDetail, npz_parameters: bytes, samples: list[LabSample]
) -> CalibrationRecord:
    """Build a record from its stored parts."""
    # Version 0.1.0 wrote no `followers`. Its calibrations must keep returning contradicted values.
    should_withhold_contradicted = "followers" in summary["report"]
    upgraded_summary = summary | {"report": upgrade_stored_report(summary["report"])}
    return CalibrationRecord(
        upgraded_summary, CalibrationParameters.from_bytes(npz_parameters), samples, should_withhold_contradicted
    )
