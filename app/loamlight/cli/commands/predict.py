"""`loamlight predict`, `export`, `report` and `results`: predict from files, and write logged results."""

import sys
from argparse import Namespace
from dataclasses import fields
from pathlib import Path
from typing import cast

import orjson

from loamlight.cli.backends.protocol import Backend
from loamlight.cli.common import build_upload_options, open_backend, print_batch_summary, print_stderr
from loamlight.cli.exit_status import EXIT_SUCCESS
from loamlight.cli.output_files import check_output_replaceable, write_output_file
from loamlight.core.errors import LoamlightError
from loamlight.exports.report import ReportOptions
from loamlight.formats.paths import find_input_files
from loamlight.inference.results import count_statuses
from loamlight.service.options import ExportFormat
from loamlight.spectra.white_reference import WhiteReferenceReport
from loamlight.storage.records import Batch

_OUTPUT_SUFFIXES = (".csv", ".xlsx", ".json", ".geojson", ".html")
_PAGE_SIZE = 1000


def run_predict(arguments: Namespace) -> int:
    """Predict from the input files, log the batch, and write it to `--output` or standard output."""
    _check_output_path(arguments.output)
    files = find_input_files(arguments.paths, [arguments.output, arguments.groups])
    with open_backend(arguments.url) as backend:
        batch = backend.create_batch(files, build_upload_options(arguments, arguments.calibration))
        return _write_batch(backend, batch, arguments)


def run_export(arguments: Namespace) -> int:
    """Write a logged batch to `--output` or standard output."""
    _check_output_path(arguments.output)
    with open_backend(arguments.url) as backend:
        return _write_batch(backend, backend.get_batch(arguments.batch), arguments)


def run_report(arguments: Namespace) -> int:
    """Write a logged batch's HTML report to `--output` or standard output."""
    _check_output_path(arguments.output, (".html",))
    options = ReportOptions(**{field.name: getattr(arguments, field.name) for field in fields(ReportOptions)})
    with open_backend(arguments.url) as backend:
        _write_output(backend.render_batch_report(arguments.batch, options), arguments.output)
    return EXIT_SUCCESS


def run_results(arguments: Namespace) -> int:
    """Print the results logged after `--cursor` as JSON lines, and the next cursor to standard error."""
    with open_backend(arguments.url) as backend:
        results, cursor = backend.list_results_since(arguments.cursor, _PAGE_SIZE)
        while results:
            sys.stdout.buffer.writelines(orjson.dumps(result, option=orjson.OPT_APPEND_NEWLINE) for result in results)
            results, cursor = backend.list_results_since(cursor, _PAGE_SIZE)
    print_stderr(f"Resume with --cursor {cursor}")
    return EXIT_SUCCESS


def _check_output_path(output_path: Path | None, allowed_suffixes: tuple[str, ...] = _OUTPUT_SUFFIXES) -> None:
    """Raise LoamlightError for an unusable `output_path`, so that a command fails before it does any work."""
    if not output_path:
        return
    if output_path.suffix.lower() not in allowed_suffixes or not output_path.parent.is_dir():
        raise LoamlightError(f"{output_path} must end in {', '.join(allowed_suffixes)}, and its directory must exist.")
    check_output_replaceable(output_path)


def _write_batch(backend: Backend, batch: Batch, arguments: Namespace) -> int:
    """Print the summary of `batch`, write it in the format of the `--output` suffix, and return the exit status."""
    batch_id = batch["batch_id"]
    output_path = arguments.output
    exit_status = print_batch_summary(batch)
    if count_statuses(batch["results"])["white_reference"]:
        _print_white_reference_summary(backend.get_batch_quality(batch_id))

    output_format = output_path.suffix.lower().removeprefix(".") if output_path else "csv"
    if output_format == "json":
        content = orjson.dumps(batch)
    elif output_format == "html":
        content = backend.render_batch_report(batch_id, ReportOptions())
    else:
        content = backend.export_batch(
            batch_id, cast(ExportFormat, output_format), decimal_comma=arguments.decimal_comma
        )
    try:
        _write_output(content, output_path)
    except (LoamlightError, OSError) as error:
        raise LoamlightError(f"{error} The predictions are in the log: `loamlight export {batch_id}`.") from error
    return exit_status


def _print_white_reference_summary(report: WhiteReferenceReport) -> None:
    """Print the drift of a white reference that passed. `print_batch_summary` reports one that failed."""
    if report["passed"]:
        drift_text = "" if report["drift"] is None else f"drifted by {report['drift']:.2%}, and "
        print_stderr(f"The white reference {drift_text}read within {report['limit']:.0%} of white.")


def _write_output(content: bytes, output_path: Path | None) -> None:
    if output_path:
        write_output_file(output_path, content)
    else:
        sys.stdout.buffer.write(content)
