"""Routes that serve synthetic example files."""

from functools import cache
from typing import NamedTuple

from fastapi import APIRouter, Response

from loamlight.api.openapi import Tag
from loamlight.formats.synthetic import build_zip_archive, generate_example_files

router = APIRouter(prefix="/v1/examples", tags=[Tag.EXAMPLES])


class _ExampleFiles(NamedTuple):
    scans_zip: bytes
    lab_sheet_csv: bytes


@cache
def _build_example_files() -> _ExampleFiles:
    files = generate_example_files()
    lab_sheet_csv = files.pop("synthetic_lab.csv")
    return _ExampleFiles(build_zip_archive(files), lab_sheet_csv)


@router.get("/synthetic-scans.zip", response_class=Response, responses={200: {"content": {"application/zip": {}}}})
def get_example_scans() -> Response:
    """Download synthetic ASD files: three replicate scans of each of 40 soils, and three white reference scans."""
    return Response(_build_example_files().scans_zip, media_type="application/zip")


@router.get("/synthetic-lab.csv", response_class=Response, responses={200: {"content": {"text/csv": {}}}})
def get_example_lab_sheet() -> Response:
    """Download a synthetic lab sheet with organic carbon and clay for 25 of the example soils."""
    return Response(_build_example_files().lab_sheet_csv, media_type="text/csv")
