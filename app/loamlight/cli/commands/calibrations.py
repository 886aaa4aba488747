"""`loamlight calibrations`: list, rename, retire, restore or delete calibrations."""

from argparse import Namespace

from loamlight.calibration.report import CalibrationSummary, format_calibration_label
from loamlight.cli.backends.protocol import Backend
from loamlight.cli.common import open_backend, print_stderr
from loamlight.cli.exit_status import EXIT_SUCCESS

_PAGE_SIZE = 1000


def run_calibrations(arguments: Namespace) -> int:
    """Apply the change that `arguments` select, or list all calibrations if they select none."""
    with open_backend(arguments.url) as backend:
        if arguments.rename:
            reference, new_name = arguments.rename
            calibration = backend.update_calibration(reference, new_name, None)
            print_stderr(f"Renamed to {format_calibration_label(calibration)}.")
        elif reference := arguments.retire or arguments.restore:
            calibration = backend.update_calibration(reference, None, bool(arguments.retire))
            print_stderr(f"{format_calibration_label(calibration)} is {'retired' if arguments.retire else 'restored'}.")
        elif arguments.delete:
            backend.delete_calibration(arguments.delete)
            print_stderr("Deleted.")
        else:
            _print_calibration_list(backend)
    return EXIT_SUCCESS


def _print_calibration_list(backend: Backend) -> None:
    calibrations_by_id: dict[str, CalibrationSummary] = {}
    # Pages are in descending id order, so the smallest id so far selects the next page.
    while page := backend.list_calibrations(min(calibrations_by_id, default=None), _PAGE_SIZE):
        calibrations_by_id |= {calibration["id"]: calibration for calibration in page}
    for calibration in calibrations_by_id.values():
        columns = [
            calibration["id"],
            format_calibration_label(calibration),
            "{name}@{version}".format_map(calibration["model"]),
        ]
        if parent_id := calibration["extends"]:
            parent = calibrations_by_id.get(parent_id)
            columns.append(f"extends {format_calibration_label(parent) if parent else parent_id}")
        if "retired_at" in calibration:
            columns.append("retired")
        print(*columns, sep="  ")
    if not calibrations_by_id:
        print_stderr("There are no calibrations yet. Create one with `loamlight calibrate`.")
