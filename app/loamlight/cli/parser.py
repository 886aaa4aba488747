"""The argument parser of the `loamlight` command."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace, _SubParsersAction
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import TypeAlias

_Subparsers: TypeAlias = "_SubParsersAction[ArgumentParser]"

_QUANTITIES = ("reflectance", "percent", "absorbance", "per-10000", "kubelka-munk")
_EXIT_STATUS_HELP = "Exit status: 0 success, 1 a scan was rejected, 2 the command failed, 3 a quality check failed."


def build_argument_parser() -> ArgumentParser:
    """Build the parser. Each subcommand sets `run` to its handler, which returns the exit status."""
    parser = ArgumentParser("loamlight", description="Soil properties from Vis-NIR spectra.")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    _add_serve_command(subparsers)
    _add_predict_command(subparsers)
    _add_calibrate_command(subparsers)
    _add_calibrations_command(subparsers)
    _add_validation_commands(subparsers)
    _add_check_soils_command(subparsers)
    _add_export_commands(subparsers)
    _add_setup_commands(subparsers)
    _add_training_commands(subparsers)
    return parser


def _create_lazy_handler(module_name: str, function_name: str) -> Callable[[Namespace], int]:
    """Create a handler that imports `loamlight.cli.commands.<module_name>` only when it is called."""

    def run_command(arguments: Namespace) -> int:
        module = import_module(f"loamlight.cli.commands.{module_name}")
        return getattr(module, function_name)(arguments)

    return run_command


def _parse_key_value(text: str) -> tuple[str, str]:
    key, separator, value = text.partition("=")
    if not separator:
        raise ArgumentTypeError(f"{text!r} does not have the form KEY=VALUE")
    return key, value


def _parse_positive_int(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise ArgumentTypeError(f"{text!r} is not a positive integer")
    return int(text)


def _add_url_option(parser: ArgumentParser) -> None:
    parser.add_argument("--url", help="run on the service at this URL, with LOAMLIGHT_API_KEY if it is set")


def _add_scan_options(parser: ArgumentParser, paths_nargs: str) -> None:
    parser.add_argument("paths", nargs=paths_nargs, metavar="PATH", help="files, directories, zips or glob patterns")
    parser.add_argument("--model", help="a model's name or name@version")
    parser.add_argument("--quantity", choices=_QUANTITIES, help="the quantity of files that do not declare one")
    parser.add_argument("--layout", choices=("row-a-sample", "column-a-sample", "row-a-value"), help="the table layout")
    parser.add_argument("--axis", choices=("nm", "um", "cm-1"), help="the unit of the spectral axis in tables")
    parser.add_argument("--id-heading", metavar="HEADING", help="the header of the ids in tables")
    parser.add_argument("--encoding", help="the encoding of text files, such as cp1251")
    parser.add_argument(
        "--instrument", metavar="NAME", help="the instrument's name (default: the files' serial number)"
    )
    parser.add_argument("--group-by", metavar="RULE", help="average replicate scans by name, id, folder or every:N")
    parser.add_argument("--groups", type=Path, metavar="FILE", help="a table that maps replicate scans to samples")
    _add_url_option(parser)


def _add_output_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", type=Path, help="an .xlsx, .csv, .json, .geojson or .html file (default: CSV on stdout)"
    )
    parser.add_argument("--decimal-comma", action="store_true", help="write CSV with semicolons and decimal commas")


def _add_sheet_options(parser: ArgumentParser) -> None:
    _add_scan_options(parser, "*")
    parser.add_argument("--batch", action="append", default=[], metavar="ID", help="use the scans of a logged batch")
    parser.add_argument("--laboratory", metavar="NAME", help="the lab's name, under which --column values are stored")
    parser.add_argument(
        "--column", type=_parse_key_value, action="append", default=[], help="override a column's mapping: 'SOC=%%'"
    )
    parser.add_argument(
        "--method", type=_parse_key_value, action="append", default=[], help="set a property's lab method: 'p=Olsen'"
    )


def _add_library_options(parser: ArgumentParser, table_nargs: str | None = None) -> None:
    parser.add_argument(
        "table", type=Path, nargs=table_nargs, help="a table, a directory of scans, LUCAS, `ossl` or `ossl-neospectra`"
    )
    parser.add_argument("--lab", type=Path, metavar="SHEET", help="the lab values, if the last table has none")
    parser.add_argument("--group-by", metavar="RULE", help="with --lab, group replicate scans by name, folder, …")
    parser.add_argument("--quantity", choices=_QUANTITIES, help="the quantity of the spectra (default: inferred)")
    parser.add_argument(
        "--splices", dest="splices_nm", type=float, nargs="*", metavar="NM", help="the detector splice wavelengths"
    )
    parser.add_argument("--properties", nargs="+", metavar="NAME", help="the targets (default: every lab value column)")
    parser.add_argument("--split", help="grouped, 2:1, gradient or a column (default: the `split` column, or grouped)")
    parser.add_argument("--moisture", type=Path, metavar="TABLE", help="moist and dry scans of the same soils")
    parser.add_argument("--about", metavar="FILE", help="a .toml file with the lab methods and the credit")
    parser.add_argument("--seed", type=int, help="override the recipe's random seed")


def _add_serve_command(subparsers: _Subparsers) -> None:
    parser = subparsers.add_parser("serve", help="run the HTTP service and its web page")
    parser.set_defaults(run=_create_lazy_handler("serve", "run_serve"), should_limit_blas_threads=True)
    parser.add_argument("--host", default="127.0.0.1", help="a non-loopback address requires LOAMLIGHT_API_KEY")
    parser.add_argument("--port", type=int, default=8000)


def _add_predict_command(subparsers: _Subparsers) -> None:
    parser = subparsers.add_parser("predict", help="predict soil properties from scan files", epilog=_EXIT_STATUS_HELP)
    parser.set_defaults(run=_create_lazy_handler("predict", "run_predict"), should_limit_blas_threads=True)
    _add_scan_options(parser, "+")
    _add_output_options(parser)
    parser.add_argument("--calibration", metavar="NAME", help="a calibration's name or id")


def _add_calibrate_command(subparsers: _Subparsers) -> None:
    parser = subparsers.add_parser("calibrate", help="fit a model to your own instrument and soils")
    parser.set_defaults(run=_create_lazy_handler("calibrate", "run_calibrate"))
    _add_sheet_options(parser)
    actions = parser.add_mutually_exclusive_group(required=True)
    actions.add_argument("--suggest", type=_parse_positive_int, metavar="N", help="list the N most informative samples")
    actions.add_argument("--lab", type=Path, metavar="SHEET", help="calibrate with the lab's CSV or Excel sheet")
    actions.add_argument("--stored", action="store_true", help="calibrate with the stored lab results")
    actions.add_argument("--transfer", metavar="NAME", help="transfer a calibration to --instrument using rescans")
    actions.add_argument("--refit", metavar="NAME", help="refit a calibration's samples for --model")
    actions.add_argument("--export", metavar="NAME", help="write a calibration to the --output file")
    actions.add_argument("--import", dest="imported", type=Path, metavar="FILE", help="import a calibration file")
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="the file for --export, such as site.cal")
    sheet_modes = parser.add_mutually_exclusive_group()
    sheet_modes.add_argument("--preview", action="store_true", help="only show how the sheet would be parsed")
    sheet_modes.add_argument("--keep", action="store_true", help="only store the sheet's results")
    parser.add_argument("--name", help="the calibration's name (default: that of --extends, or the sheet's file name)")
    parser.add_argument("--extends", metavar="NAME", help="include this calibration's samples")


def _add_calibrations_command(subparsers: _Subparsers) -> None:
    parser = subparsers.add_parser("calibrations", help="list, rename, retire or delete calibrations")
    parser.set_defaults(run=_create_lazy_handler("calibrations", "run_calibrations"))
    actions = parser.add_mutually_exclusive_group()
    actions.add_argument("--rename", nargs=2, metavar=("NAME", "NEW"), help="rename a calibration")
    actions.add_argument("--retire", metavar="NAME", help="disable a calibration for new predictions")
    actions.add_argument("--restore", metavar="NAME", help="re-enable a retired calibration")
    actions.add_argument("--delete", metavar="NAME", help="permanently delete a calibration that no logged batch uses")
    _add_url_option(parser)


def _add_validation_commands(subparsers: _Subparsers) -> None:
    parser = subparsers.add_parser("validate", help="evaluate a calibration or a model on independent lab results")
    parser.set_defaults(run=_create_lazy_handler("validate", "run_validate"))
    _add_sheet_options(parser)
    parser.add_argument("--calibration", metavar="NAME", help="the calibration to validate (default: the model alone)")
    actions = parser.add_mutually_exclusive_group(required=True)
    actions.add_argument("--draw", type=_parse_positive_int, metavar="N", help="list N random samples for the lab")
    actions.add_argument("--lab", type=Path, metavar="SHEET", help="validate with the lab's CSV or Excel sheet")
    actions.add_argument("--stored", action="store_true", help="validate with the stored lab results")
    actions.add_argument("--list", action="store_true", help="print the stored validations and the current grades")
    actions.add_argument("--withdraw", metavar="ID", help="withdraw a validation that was created by mistake")
    parser.add_argument(
        "--suggested", type=_parse_positive_int, default=0, metavar="N", help="exclude N suggested samples from --draw"
    )
    parser.add_argument("--name", help="the validation's name (default: the sheet's file name)")

    parser = subparsers.add_parser("means", help="print a batch's means as CSV, bias-corrected by a validation")
    parser.set_defaults(run=_create_lazy_handler("validate", "run_means"))
    parser.add_argument("batch", metavar="BATCH")
    parser.add_argument("--validation", metavar="ID", help="a validation on random samples; required for an interval")
    parser.add_argument("--by", metavar="COLUMN", help="the metadata column to group by, such as a field name")
    _add_url_option(parser)


def _add_check_soils_command(subparsers: _Subparsers) -> None:
    parser = subparsers.add_parser("check-soils", help="register check soils, and show their control charts")
    parser.set_defaults(run=_create_lazy_handler("check_soils", "run_check_soils"))
    parser.add_argument("--add", metavar="SAMPLE", help="register this sample id as a check soil")
    parser.add_argument("--from-now", action="store_true", help="with --add, exclude scans that are already logged")
    parser.add_argument("--remove", metavar="SAMPLE", help="delete the check soil with this sample id")
    _add_url_option(parser)


def _add_export_commands(subparsers: _Subparsers) -> None:
    parser = subparsers.add_parser("export", help="export a logged batch with its lab values", epilog=_EXIT_STATUS_HELP)
    parser.set_defaults(run=_create_lazy_handler("predict", "run_export"))
    parser.add_argument("batch", metavar="BATCH")
    _add_output_options(parser)
    _add_url_option(parser)

    parser = subparsers.add_parser("report", help="write a logged batch's report for a client")
    parser.set_defaults(run=_create_lazy_handler("predict", "run_report"))
    parser.add_argument("batch", metavar="BATCH")
    parser.add_argument("-o", "--output", type=Path, help="an .html file, to print from a browser")
    for flag in ("--title", "--laboratory", "--client"):
        parser.add_argument(flag, metavar="TEXT")
    parser.add_argument(
        "--properties",
        nargs="+",
        default=(),
        metavar="NAME",
        help="the properties to include (default: those calibrated or graded above screening only)",
    )
    parser.add_argument("--samples", nargs="+", default=(), metavar="ID", help="the samples to include (default: all)")
    parser.add_argument("--per-sample", action="store_true", help="add one page per sample")
    _add_url_option(parser)

    parser = subparsers.add_parser("results", help="print every logged result as a line of JSON")
    parser.set_defaults(run=_create_lazy_handler("predict", "run_results"))
    parser.add_argument("--cursor", default="", help="resume from the cursor that a previous run printed")
    _add_url_option(parser)


def _add_setup_commands(subparsers: _Subparsers) -> None:
    parser = subparsers.add_parser("models", help="list the models")
    parser.set_defaults(run=_create_lazy_handler("models", "run_models"))

    parser = subparsers.add_parser("examples", help="write synthetic ASD files, a lab sheet and a spectral library")
    parser.set_defaults(run=_create_lazy_handler("examples", "run_examples"))
    parser.add_argument("directory", type=Path, nargs="?", default=Path("examples"), metavar="DIR")

    parser = subparsers.add_parser("secrets", help="generate a deployment's API key and database password if missing")
    parser.set_defaults(run=_create_lazy_handler("secrets", "run_secrets"))
    parser.add_argument("directory", type=Path, metavar="DIR")
    parser.add_argument("--database-host", default="postgres")


def _add_training_commands(subparsers: _Subparsers) -> None:
    parser = subparsers.add_parser("train", help="train a model on one or more tables of spectra with lab values")
    parser.set_defaults(run=_create_lazy_handler("training", "run_train"))
    _add_library_options(parser, "+")
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="the bundle directory, whose name is the model's name"
    )
    parser.add_argument("--arch", default="default", help="a shipped recipe, a network of `compare`, or a .toml file")
    parser.add_argument("--epochs", type=_parse_positive_int, help="override the recipe's epoch count")
    parser.add_argument("--tune", type=_parse_positive_int, metavar="N", help="run N Optuna trials before training")
    parser.add_argument("--checkpoints", type=Path, metavar="DIR", help="store trained networks here for later runs")

    parser = subparsers.add_parser("compare", help="compare the papers' networks with their baselines")
    parser.set_defaults(run=_create_lazy_handler("training", "run_compare"))
    _add_library_options(parser)
    parser.add_argument("--out", type=Path, default=Path("comparison"), metavar="DIR")
    parser.add_argument("--recipe", default="comparison", help="the training recipe: paper-rese-ap, or a .toml file")
    parser.add_argument("--epochs", type=_parse_positive_int, help="override the recipe's epoch count")
    model_selection = parser.add_mutually_exclusive_group()
    model_selection.add_argument(
        "--models", nargs="+", metavar="NAME", help="the models to compare (default: plsr, rese-ap and att-bigru-rnn)"
    )
    model_selection.add_argument(
        "--all", dest="models", action="store_const", const="all", help="compare every model and ablation"
    )

    parser = subparsers.add_parser("analyze", help="find sensitive bands and derivative orders, and evaluate EPO")
    parser.set_defaults(run=_create_lazy_handler("training", "run_analyze"))
    _add_library_options(parser)
    parser.add_argument("--out", type=Path, default=Path("analysis"), metavar="DIR")
    parser.add_argument("--recipe", default="comparison", help="the recipe that sets the wavelength grid and the split")
