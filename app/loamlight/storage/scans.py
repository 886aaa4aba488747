"""Conversion between scans and database rows. Values are little-endian float32, and wavelengths float64."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from sqlalchemy import Connection, Row, select

from loamlight.core.ids import generate_id
from loamlight.spectra.grid import Grid
from loamlight.spectra.preprocessing import PreparedScan
from loamlight.spectra.scan import Scan
from loamlight.storage.bulk_insert import TableInserts
from loamlight.storage.tables import grids, scans

_VERBATIM_FIELDS = ("name", "file_name", "metadata", "instrument_serial", "scanned_at", "white_reference_at")
"""The attributes of `Scan` that are stored unchanged in `scans` columns of the same name."""


def build_scan_inserts(prepared_scans: Sequence[PreparedScan]) -> tuple[list[str], TableInserts]:
    """Return each scan's id, and the rows to insert. A scan with a `stored_scan_id` keeps that id and gets no row."""
    scan_ids, scan_rows, used_grids = [], [], set()
    for prepared_scan in prepared_scans:
        scan = prepared_scan.scan
        if scan.stored_scan_id:
            scan_ids.append(scan.stored_scan_id)
            continue
        scan_id = generate_id()
        row: dict[str, Any] = {field: getattr(scan, field) for field in _VERBATIM_FIELDS}
        row |= {
            "id": scan_id,
            "quantity": prepared_scan.quantity,
            "splices_nm": scan.splices_nm,
            "notes": scan.notes or None,
        }
        if prepared_scan.reflectance is None or scan.grid is None:
            row |= {"grid_id": None, "reflectance": None, "fault": prepared_scan.error}
        else:
            used_grids.add(scan.grid)
            row |= {"grid_id": scan.grid.key, "reflectance": prepared_scan.reflectance.tobytes(), "fault": None}
        scan_ids.append(scan_id)
        scan_rows.append(row)
    # Sorted, so that two transactions that insert the same new grids cannot deadlock.
    grid_rows = [
        {"id": grid.key, "wavelengths_nm": grid.wavelengths_nm.tobytes()}
        for grid in sorted(used_grids, key=lambda grid: grid.key)
    ]
    return scan_ids, [(grids, grid_rows), (scans, scan_rows)]


def deserialize_scans(connection: Connection, rows: Iterable[Row[*tuple[Any, ...]]]) -> list[Scan]:
    """Convert rows that have every column of `scans`, loading each distinct grid once through `connection`."""
    grids_by_id: dict[str, Grid] = {}
    stored_scans = []
    for row in rows:
        fields = {field: getattr(row, field) for field in _VERBATIM_FIELDS}
        scan = Scan(**fields, error=row.fault, stored_scan_id=row.id)
        scan.notes = row.notes or []
        scan.splices_nm = None if row.splices_nm is None else tuple(row.splices_nm)
        if row.grid_id:
            if row.grid_id not in grids_by_id:
                grids_by_id[row.grid_id] = _load_grid(connection, row.grid_id)
            scan.grid = grids_by_id[row.grid_id]
            scan.values = np.frombuffer(row.reflectance, "<f4")
            # If `quantity` is NULL, it could not be detected, and the values were stored unconverted.
            scan.quantity = "reflectance" if row.quantity else None
            scan.is_quantity_certain = bool(row.quantity)
            scan.original_quantity = row.quantity
        stored_scans.append(scan)
    return stored_scans


def _load_grid(connection: Connection, grid_id: str) -> Grid:
    wavelength_bytes = connection.execute(select(grids.c.wavelengths_nm).where(grids.c.id == grid_id)).scalar_one()
    return Grid.from_wavelengths(np.frombuffer(wavelength_bytes, "<f8"))
