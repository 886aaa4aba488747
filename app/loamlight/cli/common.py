"""Code shared by the subcommands: backend selection, conversion of arguments to options, and batch summaries."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import fields, replace

from loamlight.cli.backends.protocol import Backend
from loamlight.cli.exit_status import EXIT_CHECK_FAILED, EXIT_INPUT_REJECTED, EXIT_SUCCESS
from loamlight.core.errors import LoamlightError
from loamlight.formats.paths import find_input_files
from loamlight.inference.results import format_status_counts, is_white_reference
from loamlight.service.options import SheetRequest, UploadOptions
from loamlight.service.sample_selection import SampleSelection
from loamlight.service.settings import Settings, load_settings
from loamlight.storage.records import Batch

_MAX_PRINTED_REJECTIONS = 10


@contextmanager
def open_backend(url: str | None) -> Iterator[Backend]:
    """Yield an HTTP backend for `url`, or an in-process backend if `url` is None or empty, and close it on exit.

    A database error of the in-process backend is re-raised as LoamlightError.
    """
    if url:
        from loamlight.cli.backends.http import HttpBackend

        with closing(HttpBackend(url, load_settings(Settings))) as http_backend:
            yield http_backend
        return
    from loamlight.cli.backends.in_process import InProcessBackend
    from loamlight.storage.errors import DATABASE_ERRORS, get_driver_error_message

    try:
        with closing(InProcessBackend(load_settings(Settings))) as in_process_backend:
            yield in_process_backend
    except DATABASE_ERRORS as error:
        raise LoamlightError(
            f"The database failed: {get_driver_error_message(error)}. Check the database, then retry."
        ) from error


def build_upload_options(arguments: Namespace, calibration: str | None = None) -> UploadOptions:
    """Build upload options from `arguments`, reading the `--groups` file. `calibration` overrides `--calibration`."""
    groups = arguments.groups.read_bytes() if arguments.groups else None
    option_values = {field.name: getattr(arguments, field.name, None) for field in fields(UploadOptions)}
    return replace(UploadOptions(**option_values), calibration=calibration, groups=groups)


def print_batch_summary(batch: Batch) -> int:
    """Print the rejections, status counts and failed checks of `batch` to standard error. Return the exit status."""
    rejected_results = [
        result for result in batch["results"] if result["status"] == "rejected" and not is_white_reference(result)
    ]
    for result in rejected_results[:_MAX_PRINTED_REJECTIONS]:
        print_stderr(f"Rejected {result['id']}: {result['messages'][0]['text']}")
    print_stderr(f"Batch {batch['batch_id']}: {format_status_counts(batch['results'])}.")
    for failed_check in batch["failed_checks"]:
        print_stderr(f"CHECK FAILED. {failed_check['text']}")
    if batch["failed_checks"]:
        return EXIT_CHECK_FAILED
    return EXIT_INPUT_REJECTED if rejected_results else EXIT_SUCCESS


def collect_batch_ids(backend: Backend, arguments: Namespace) -> tuple[list[str], int]:
    """Return the `--batch` ids and an exit status, after creating one more batch from any `PATH` arguments.

    The exit status is EXIT_CHECK_FAILED if the new batch failed a check. Rejected scans do not affect it.
    """
    if not arguments.paths:
        return list(arguments.batch), EXIT_SUCCESS
    files = find_input_files(arguments.paths, [arguments.lab, arguments.groups])
    batch = backend.create_batch(files, build_upload_options(arguments))
    print_batch_summary(batch)
    exit_status = EXIT_CHECK_FAILED if batch["failed_checks"] else EXIT_SUCCESS
    return [*arguments.batch, batch["batch_id"]], exit_status


def build_sheet_request(arguments: Namespace, name: str | None, extends: str | None) -> SheetRequest:
    """Build a sheet request from `arguments`, reading the `--lab` file. The caller sets `batch_ids`."""
    return SheetRequest(
        sheet=arguments.lab.read_bytes() if arguments.lab else None,
        file_name=arguments.lab.name if arguments.lab else "",
        name=name,
        model=arguments.model,
        extends=extends,
        laboratory=arguments.laboratory,
        columns=dict(arguments.column),
        methods=dict(arguments.method),
    )


def print_sample_ids(selection: SampleSelection) -> None:
    """Print the selected sample ids to standard output, one per line."""
    if selection["analysed"]:
        print_stderr(f"{selection['analysed']} samples have lab results already, and are skipped.")
    print(*(sample["sample_id"] for sample in selection["samples"]), sep="\n")


def print_stderr(text: str) -> None:
    """Print `text` to standard error, which keeps standard output machine-readable."""
    print(text, file=sys.stderr)
