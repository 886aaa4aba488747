"""`loamlight calibrate`: suggest samples, and fit, transfer, refit, export or import a calibration."""

from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace

from loamlight.calibration.archive import save_archive
from loamlight.calibration.report import CalibrationDetail, PropertyCalibrationReport, format_calibration_label
from loamlight.cli.common import build_sheet_request, collect_batch_ids, open_backend, print_sample_ids, print_stderr
from loamlight.cli.exit_status import EXIT_INPUT_REJECTED, EXIT_SUCCESS
from loamlight.core.errors import LoamlightError
from loamlight.lab.column_mapping import ColumnMapping
from loamlight.lab.results import ColumnSummary, ExcludedSample
from loamlight.service.lab.sheets import LabDeliverySummary, SheetPreview


def run_calibrate(arguments: Namespace) -> int:
    """Run the calibration action that `arguments` select, and return the exit status."""
    if arguments.export or arguments.imported:
        _export_or_import_calibration(arguments)
        return EXIT_SUCCESS
    _check_arguments(arguments)
    default_name = arguments.lab.stem if arguments.lab and not arguments.extends else None
    name = arguments.name or default_name
    request = build_sheet_request(arguments, name, arguments.extends)
    with open_backend(arguments.url) as backend:
        if arguments.refit:
            _print_calibration(backend.refit_calibration(arguments.refit, arguments.model, arguments.name))
            return EXIT_SUCCESS
        batch_ids, exit_status = collect_batch_ids(backend, arguments)
        request = replace(request, batch_ids=batch_ids)
        if arguments.suggest:
            print_sample_ids(backend.suggest_samples(batch_ids[0], arguments.suggest, arguments.extends))
        elif arguments.transfer:
            _print_calibration(backend.transfer_calibration(arguments.transfer, batch_ids, arguments.instrument, name))
        elif arguments.preview:
            preview = backend.preview_lab_sheet(request)
            _print_sheet_preview(preview)
            is_unresolved = bool(preview["problems"]) or any(column.question for column in preview["columns"])
            return EXIT_INPUT_REJECTED if is_unresolved else EXIT_SUCCESS
        elif arguments.keep:
            _print_delivery_summary(backend.import_lab_results(request))
        else:
            _print_calibration(backend.create_calibration_from_sheet(request))
    return exit_status


def _check_arguments(arguments: Namespace) -> None:
    if arguments.output:
        raise LoamlightError("-o requires --export. Calibrate first, then export the id that is printed.")
    if not (arguments.refit or arguments.lab or arguments.paths or arguments.batch):
        raise LoamlightError("Give the scans, as files or as --batch ID.")
    if arguments.suggest and len(arguments.batch) + bool(arguments.paths) > 1:
        raise LoamlightError("--suggest requires exactly one --batch, or one set of files.")
    if (arguments.preview or arguments.keep) and not arguments.lab:
        raise LoamlightError("--preview and --keep require --lab.")


def _export_or_import_calibration(arguments: Namespace) -> None:
    if bool(arguments.export) != bool(arguments.output):
        raise LoamlightError("Use --export ID -o FILE, or --import FILE.")
    with open_backend(arguments.url) as backend:
        if arguments.export:
            save_archive(arguments.output, backend.export_calibration(arguments.export))
        else:
            _print_calibration(backend.import_calibration(arguments.imported.read_bytes()))


def _print_sheet_preview(preview: SheetPreview) -> None:
    print(f"{preview['matched']} of {preview['rows']} rows match a scan, which gives {preview['samples']} samples.")
    for batch in preview["batches"]:
        print("{samples} are in {source}, batch {batch_id}.".format_map(batch))
    for column in preview["columns"]:
        _print_column_mapping(column)
    for line in (*_format_sheet_summary([], preview["left_out"]), *preview["hints"], *preview["problems"]):
        print(line)


def _print_column_mapping(column: ColumnMapping) -> None:
    attributes = [column.property, column.unit, column.method] if column.use == "result" else [column.use]
    print(f"{column.heading!r}: {', '.join(filter(None, attributes))}.", *column.notes)
    for example in column.examples:
        value_text = "no value" if example["value"] is None else f"{example['value']:.4g} {column.stored_unit}"
        prediction_text = "" if example["expected"] is None else f"; the spectrum suggests {example['expected']:.3g}"
        print(f"    {example['sample_id']}: {example['cell']} is {value_text}{prediction_text}")
    if column.question:
        print(f"    QUESTION: {column.question}")


def _print_delivery_summary(summary: LabDeliverySummary) -> None:
    print_stderr("\n".join([*_format_sheet_summary(summary["columns"], summary["left_out"]), *summary["notes"]]))
    print_stderr(
        f"Stored {summary['values']} results of {summary['samples']} samples, as delivery {summary['delivery']}."
    )


def _format_sheet_summary(columns: list[ColumnSummary], excluded_samples: list[ExcludedSample]) -> Iterator[str]:
    """Yield one line per column and one line per excluded sample."""
    for column in columns:
        conversion = ""
        if column["property"]:
            conversion = f"{column['property']} in {column['unit']}, times {column['factor']:g}. "
        yield f"Column {column['column']!r}: {conversion}{column['note']}"
    for sample in excluded_samples:
        yield f"Left out {sample['sample_id']}: {sample['reason']}"


def _print_calibration(calibration: CalibrationDetail) -> None:
    """Print the report to standard error, and only the id to standard output so that scripts can capture it."""
    report = calibration["report"]
    lines = [
        f"{format_calibration_label(calibration)}. Errors are cross-validated RMSE, holding out one soil at a time."
    ]
    lines += _format_sheet_summary(report["columns"], report["left_out"])
    for name, property_report in report["properties"].items():
        lines += _format_property_report(name, property_report)
    for name, source_property in report.get("followers", {}).items():
        lines.append(f"{name} has no lab values, and is derived from {source_property}.")
    for instrument, transfer in report.get("transfers", {}).items():
        soil_count = len(transfer["sample_ids"])
        lines.append(f"Transferred to {instrument} with {soil_count} soils. Held-out predictions differ by:")
        for name, errors in transfer["properties"].items():
            lines.append(f"  {name}: {errors['rmse_after']:g}, from {errors['rmse_before']:g} before")
    lines += [*report["notes"], "Use it with --calibration and its name, or this id:"]
    print_stderr("\n".join(lines))
    print(calibration["id"])


def _format_property_report(name: str, report: PropertyCalibrationReport) -> Iterator[str]:
    """Yield a line with the property's errors and grade, and one with its suspected outliers if there are any."""
    rmse_by_label = {
        "before": report["rmse_before"],
        "after": report["rmse_after"],
        "site mean": report["rmse_site_mean"],
    }
    rmse_text = ", ".join(f"{label} {rmse:g}" for label, rmse in rmse_by_label.items() if rmse is not None)
    yield f"{name} ({report['unit']}): {rmse_text}; {report['grade'] or 'not offered'}. {report['text']}"
    if report["suspects"]:
        yield f"  Check the lab's value for {', '.join(report['suspects'])}."
