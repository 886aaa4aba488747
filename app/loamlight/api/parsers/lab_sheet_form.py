"""The multipart form for a lab sheet, shared by the lab result, calibration and validation routes."""

from typing import Annotated

from pydantic import Field, Json

from loamlight.api.openapi import FILE_SCHEMA, build_form_schema
from loamlight.api.parsers.multipart import MultipartUpload, create_multipart_dependency
from loamlight.api.schemas import BaseRequest, BoundedText
from loamlight.core.ids import NO_NUL_PATTERN
from loamlight.lab.column_overrides import ColumnOverride
from loamlight.service.options import SheetRequest

_ColumnHeader = Annotated[str, Field(max_length=2000, pattern=NO_NUL_PATTERN)]


class LabSheetForm(BaseRequest):
    """A lab sheet with the options for parsing it and matching its rows to logged scans."""

    name: BoundedText | None = Field(
        None, description="The calibration's name. Defaults to the name of the calibration in `extends`"
    )
    batch: list[BoundedText] = Field(
        [], description="The ids of the batches that contain the scans. By default the whole prediction log is searched"
    )
    model: BoundedText | None = None
    extends: BoundedText | None = Field(None, description="The id or name of a calibration whose samples to include")
    laboratory: BoundedText | None = Field(
        None, description="The lab that issued the sheet. Column overrides are stored under this name"
    )
    columns: Json[dict[_ColumnHeader, BoundedText | ColumnOverride]] | None = Field(
        None, description='Column overrides by header, such as {"SOC": "%"}'
    )
    methods: Json[dict[BoundedText, BoundedText]] | None = Field(
        None, description='Lab methods by property, such as {"oc": "Dry combustion"}'
    )


LabSheetUploadDep = Annotated[MultipartUpload, create_multipart_dependency("sheet")]
LAB_SHEET_FORM_SCHEMA = build_form_schema(
    LabSheetForm, {"sheet": FILE_SCHEMA | {"description": "The lab's CSV or Excel file"}}, ColumnOverride
)


def parse_sheet_request(upload: MultipartUpload) -> SheetRequest:
    """Validate the fields of `upload` as a `LabSheetForm`, and read its optional `sheet` file."""
    form = upload.parse_form(LabSheetForm)
    return SheetRequest(
        sheet=upload.read_optional_file("sheet"),
        file_name=upload.get_file_name("sheet") or SheetRequest.file_name,
        batch_ids=form.batch,
        name=form.name,
        model=form.model,
        extends=form.extends,
        laboratory=form.laboratory,
        columns=form.columns or {},
        methods=form.methods or {},
    )
