"""The entry point of the `loamlight` command. Subcommands are imported lazily to keep start-up fast."""

import gc
import io
import logging
import os
import sys
import traceback

from loamlight.cli.exit_status import EXIT_ERROR, EXIT_INTERRUPTED
from loamlight.cli.parser import build_argument_parser
from loamlight.core.errors import LoamlightError

# At the default threshold of 700, garbage collection is a significant part of import time and of every large batch.
_GC_ALLOCATION_THRESHOLD = 20_000


def main(argv: list[str] | None = None) -> int:
    """Run the subcommand in `argv` (by default `sys.argv[1:]`), and return its exit status."""
    arguments = build_argument_parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # The console's encoding may lack "µ" or characters in sample ids.
        sys.stdout.reconfigure(errors="backslashreplace")
    gc.set_threshold(_GC_ALLOCATION_THRESHOLD)
    if "should_limit_blas_threads" in arguments:
        # Must be set before NumPy is imported. OpenBLAS threads busy-wait and compete with the service's threads, which
        # lowers the throughput of a calibrated upload by a quarter.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    logging.basicConfig(format="%(message)s")
    # This level also applies to the `loamlight.training` logger, which the `loamlight_training` package uses.
    logging.getLogger("loamlight").setLevel(logging.INFO)
    try:
        exit_status: int = arguments.run(arguments)
    except (LoamlightError, OSError) as error:
        print(f"loamlight: {error}", file=sys.stderr)
        return EXIT_ERROR
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
    except Exception:
        # An uncaught exception would exit with status 1, which is EXIT_INPUT_REJECTED.
        traceback.print_exc()
        return EXIT_ERROR
    return exit_status
