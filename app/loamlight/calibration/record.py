"""The complete state of a calibration, as it is stored in the database or in a `.cal` file."""

from dataclasses import dataclass

from loamlight.calibration.parameters import CalibrationParameters
from loamlight.calibration.report import CalibrationDetail
from loamlight.lab.results import LabProperty, LabSample


@dataclass(frozen=True)
class CalibrationRecord:
    """A calibration's report, fitted parameters and samples.

    A stored calibration can be renamed, but its fit is immutable. The samples allow it to be extended or refitted.
    """

    summary: CalibrationDetail
    parameters: CalibrationParameters
    samples: list[LabSample]
    """The training samples and the transfer rescans."""
    should_withhold_contradicted: bool = True
    """Whether a model value that the calibrated values contradict is withheld, or returned with a caveat."""

    @property
    def properties(self) -> dict[str, LabProperty]:
        """The unit and lab method of every property in the report, fitted or not."""
        reports = self.summary["report"]["properties"]
        return {name: LabProperty(report["unit"], report["method"]) for name, report in reports.items()}

    @property
    def transfer_rescans(self) -> list[LabSample]:
        """The rescans of training samples on secondary instruments. They have no lab values."""
        return [sample for sample in self.samples if self._is_rescan(sample)]

    @property
    def training_samples(self) -> list[LabSample]:
        """All samples except the transfer rescans."""
        return [sample for sample in self.samples if not self._is_rescan(sample)]

    def _is_rescan(self, sample: LabSample) -> bool:
        return not sample.lab_values and sample.scans[0].instrument in self.summary["report"].get("transfers", {})
