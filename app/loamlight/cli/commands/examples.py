"""`loamlight examples`: write synthetic example files."""

from argparse import Namespace

from loamlight.cli.exit_status import EXIT_SUCCESS
from loamlight.cli.output_files import check_output_replaceable, write_output_file
from loamlight.formats.synthetic import generate_example_files, generate_example_library


def run_examples(arguments: Namespace) -> int:
    """Write synthetic scans, a lab sheet and a spectral library. Write nothing if any target file is protected."""
    output_directory = arguments.directory
    content_by_name = generate_example_files() | {"synthetic_library.csv": generate_example_library()}
    content_by_path = {output_directory / name: content for name, content in content_by_name.items()}
    for path, content in content_by_path.items():
        check_output_replaceable(path, content)
    for path, content in content_by_path.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        write_output_file(path, content)
    print(f"Wrote synthetic ASD files to {output_directory / 'scans'}, and a lab sheet and a library beside them.")
    return EXIT_SUCCESS
