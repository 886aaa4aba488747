"""Export a batch as GeoJSON (RFC 7946)."""

from collections.abc import Sequence

import orjson

from loamlight.core.errors import LoamlightError
from loamlight.exports.coordinates import extract_coordinates
from loamlight.exports.results_table import build_results_table
from loamlight.storage.records import Batch, MeasuredValue


def export_geojson(batch: Batch, measured_values: Sequence[MeasuredValue] = ()) -> bytes:
    """Return a FeatureCollection with one feature per result, whose properties are the columns of the results table.

    A result without coordinates has a null geometry. Raises LoamlightError if no result has coordinates.
    """
    points = [extract_coordinates(result) for result in batch["results"]]
    if not any(points):
        raise LoamlightError(
            "No sample has coordinates. Give `latitude` and `longitude`, in WGS 84 degrees, as metadata or columns."
        )
    table = build_results_table(batch, measured_values, include_methods=False)
    features = [
        {
            "type": "Feature",
            "id": result["result_id"],
            "geometry": {"type": "Point", "coordinates": point} if point else None,
            "properties": dict(zip(table.headers, row, strict=True)),
        }
        for result, point, row in zip(batch["results"], points, table.rows, strict=True)
    ]
    return orjson.dumps({"type": "FeatureCollection", "batch_id": batch["batch_id"], "features": features})
