"""`loamlight validate` and `means`: validate against lab results, and estimate batch means."""

import csv
import sys
from argparse import Namespace
from dataclasses import replace

from loamlight.cli.common import build_sheet_request, collect_batch_ids, open_backend, print_sample_ids, print_stderr
from loamlight.cli.exit_status import EXIT_CHECK_FAILED, EXIT_SUCCESS
from loamlight.core.errors import LoamlightError
from loamlight.tables.cells import escape_formula
from loamlight.validation.evaluation import PropertyValidationReport, ValidationReport

_MEAN_COLUMNS = ("unit", "mean", "lower", "upper", "predicted", "samples", "validated", "note")


def run_validate(arguments: Namespace) -> int:
    """Draw validation samples, or create, list or withdraw validations, and return the exit status."""
    if arguments.draw and len(arguments.batch) + bool(arguments.paths) != 1:
        raise LoamlightError("--draw requires exactly one --batch, or one set of files.")
    default_name = arguments.lab.stem if arguments.lab else None
    request = build_sheet_request(arguments, arguments.name or default_name, None)
    with open_backend(arguments.url) as backend:
        batch_ids, exit_status = collect_batch_ids(backend, arguments)
        if arguments.draw:
            print_sample_ids(backend.draw_validation_samples(batch_ids[0], arguments.draw, arguments.suggested))
        elif arguments.withdraw:
            validation = backend.withdraw_validation(arguments.withdraw)
            print_stderr(f"{validation['name']} is withdrawn.")
        elif arguments.list:
            listing = backend.list_validations(arguments.calibration, arguments.model)
            print(*map(_format_validation, listing["validations"]), sep="\n\n")
            grades_text = "; ".join(f"{name} {grade}" for name, grade in listing["grades"].items())
            print("Grades now:", grades_text or "the model's own")
        else:
            validation = backend.create_validation(arguments.calibration, replace(request, batch_ids=batch_ids))
            print_stderr(_format_validation(validation))
            print(validation["id"])
    return exit_status


def _format_validation(validation: ValidationReport) -> str:
    if validation["calibration"]:
        predictor_label = f"calibration {validation['calibration']}"
    else:
        predictor_label = "{name}@{version}".format_map(validation["model"])
    creation_date = validation["created_at"][:10]
    withdrawal_text = ", WITHDRAWN" if "withdrawn_at" in validation else ""
    lines = [
        f"{validation['name']} ({creation_date}, {validation['id']}{withdrawal_text}): "
        f"{predictor_label} evaluated on {validation['samples']} samples."
    ]
    lines += (_format_property_report(name, report) for name, report in validation["properties"].items())
    lines += ("Excluded {sample_id}: {reason}".format_map(sample) for sample in validation["excluded"])
    return "\n".join([*lines, *validation["notes"]])


def _format_property_report(name: str, report: PropertyValidationReport) -> str:
    exceeds_sep_limit = report["sep_limit"] is not None and report["sep"] > report["sep_limit"]
    statistics = [
        f"bias {report['bias']:g} ({_format_significance(report['bias_significant'])})",
        f"RMSE {report['rmse']:g}",
        f"SEP {report['sep']:g}{' (worse than claimed)' if exceeds_sep_limit else ''}",
        f"slope {report['slope']} ({_format_significance(report['slope_significant'])})",
        f"R2 {report['r2']}",
        f"RPIQ {report['rpiq']:g}",
        f"coverage {report['coverage']:.0%}",
    ]
    return (
        f"{name} ({report['unit']}), {report['samples']} samples: {report['grade'] or 'not graded'}. {report['text']}\n"
        f"  {', '.join(statistics)}"
    )


def _format_significance(is_significant: bool) -> str:
    return "significant" if is_significant else "not significant"


def run_means(arguments: Namespace) -> int:
    """Print a batch's means as CSV, one row per group and property. Return EXIT_CHECK_FAILED if it failed a check."""
    with open_backend(arguments.url) as backend:
        batch_means = backend.estimate_batch_means(arguments.batch, arguments.validation, arguments.by)
    failed_checks_text = " ".join(message["text"] for message in batch_means["failed_checks"])
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["group", "property", *_MEAN_COLUMNS, "failed checks"])
    for group in batch_means["groups"]:
        for name, estimate in group["properties"].items():
            cells = [group["name"], name, *map(estimate.get, _MEAN_COLUMNS), failed_checks_text]
            writer.writerow(escape_formula(cell) if isinstance(cell, str) else cell for cell in cells)
    return EXIT_CHECK_FAILED if failed_checks_text else EXIT_SUCCESS
