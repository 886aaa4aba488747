"""`loamlight check-soils`: register or remove check soils, and print their control charts."""

from argparse import Namespace

from loamlight.cli.common import open_backend, print_stderr
from loamlight.cli.exit_status import EXIT_CHECK_FAILED, EXIT_SUCCESS
from loamlight.core.errors import LoamlightError
from loamlight.service.quality_control.control_charts import ControlChart

_MAX_PRINTED_POINTS = 15


def run_check_soils(arguments: Namespace) -> int:
    """Apply `--add` and `--remove`, and print every chart. Return EXIT_CHECK_FAILED if a chart's last point failed."""
    with open_backend(arguments.url) as backend:
        if arguments.add:
            backend.register_check_soil(arguments.add, from_now=arguments.from_now)
        soil_id_by_sample_id = {soil.sample_id: soil.id for soil in backend.list_check_soils()}
        if arguments.remove:
            if arguments.remove not in soil_id_by_sample_id:
                registered_ids = ", ".join(soil_id_by_sample_id) or "none"
                raise LoamlightError(f"{arguments.remove!r} is not a check soil. Registered: {registered_ids}.")
            backend.delete_check_soil(soil_id_by_sample_id.pop(arguments.remove))
        charts_by_sample_id = {
            sample_id: backend.list_control_charts(soil_id) for sample_id, soil_id in soil_id_by_sample_id.items()
        }
    if not charts_by_sample_id:
        print_stderr("There is no check soil. Register one with --add and its sample id.")
    for sample_id, charts in charts_by_sample_id.items():
        if not charts:
            print(f"{sample_id} has no scans yet.")
        for chart in charts:
            print(_format_control_chart(sample_id, chart))
    latest_points = (
        chart["points"][-1] for charts in charts_by_sample_id.values() for chart in charts if chart["points"]
    )
    return EXIT_CHECK_FAILED if any(point["failure"] for point in latest_points) else EXIT_SUCCESS


def _format_control_chart(sample_id: str, chart: ControlChart) -> str:
    instrument = chart["instrument"] or "the unnamed instrument"
    limits_text = ", ".join(
        f"{name} {limit['lower']:g} to {limit['upper']:g} {limit['unit']}" for name, limit in chart["limits"].items()
    )
    lines = [f"{sample_id} on {instrument}: {limits_text or 'no limits before five scans'}"]
    for point in chart["points"][-_MAX_PRINTED_POINTS:]:
        values_text = "  ".join(f"{name} {value:g}" for name, value in point["values"].items())
        failure_text = f"  FAILED: {point['failure']}" if point["failure"] else ""
        lines.append(f"  {point['scanned_at'][:16]}  {values_text}{failure_text}")
    return "\n".join(lines)
