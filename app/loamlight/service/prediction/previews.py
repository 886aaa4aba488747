"""A dry run of a prediction job, which shows how its files are read and grouped and logs nothing."""

from typing_extensions import TypedDict

from loamlight.core.messages import Message
from loamlight.inference.prediction import iter_sample_chunks
from loamlight.service.prediction.batches import PredictionJob
from loamlight.spectra.samples import assign_instrument, get_sample_id
from loamlight.spectra.scan import Quantity, TableMapping
from loamlight.storage.records import Spectrum

_MAX_PREVIEW_SPECTRA = 5


class ScanGroupPreview(TypedDict):
    """One sample's scans. `rejected` is the reason for a rejection. `left_out` names scans that are not averaged."""

    sample_id: str
    scans: list[str]
    rejected: Message | None
    left_out: list[str]


class TablePreview(TableMapping):
    """How a table of spectra was read. `quantity` is that of its first spectrum."""

    quantity: Quantity | None


class NamedSpectrum(Spectrum):
    """The spectrum of a sample's first scan, with the `id` of the sample's result."""

    id: str


class BatchPreview(TypedDict):
    """How an upload would be read and grouped. `spectra` has the first few samples, for plotting."""

    groups: list[ScanGroupPreview]
    tables: list[TablePreview]
    spectra: list[NamedSpectrum]


def build_batch_preview(job: PredictionJob) -> BatchPreview:
    """Predict the job's samples and describe the outcome, without writing to the prediction log."""
    preview = BatchPreview(groups=[], tables=[], spectra=[])
    for chunk in iter_sample_chunks(assign_instrument(job.samples, job.instrument)):
        for result, prepared_scans in job.predictor(chunk):
            first_scan = prepared_scans[0]
            preview["groups"].append(
                {
                    "sample_id": get_sample_id([first_scan.scan]),
                    "scans": [item.scan.name for item in prepared_scans],
                    "rejected": None if result["predictions"] else result["messages"][0],
                    "left_out": [item.scan.name for item in prepared_scans if item.error and result["predictions"]],
                }
            )
            preview["tables"] += (
                {**item.scan.table_mapping, "quantity": item.quantity}
                for item in prepared_scans
                if item.scan.table_mapping
            )
            grid = first_scan.scan.grid
            if len(preview["spectra"]) < _MAX_PREVIEW_SPECTRA and grid and first_scan.reflectance is not None:
                preview["spectra"].append(
                    {
                        "id": result["id"],
                        "wavelengths": grid.wavelengths_nm.tolist(),
                        "reflectance": first_scan.reflectance.round(4).tolist(),
                    }
                )
    return preview
