"""Matching a scan to one of a calibration's instruments, by name or serial number."""

from loamlight.calibration.report import CalibrationReport
from loamlight.spectra.scan import Scan

PRIMARY_ROUTE = ""
"""The route of scans from the instruments that the calibration's samples were scanned on."""


class InstrumentRouter:
    """Resolves the route of a scan: `PRIMARY_ROUTE`, or the name of a secondary instrument that has a transfer."""

    def __init__(self, report: CalibrationReport) -> None:
        self._primary_serials = report["instrument_serials"]
        self._primary_names = report.get("instruments", self._primary_serials)
        self._transfers = report.get("transfers", {})

    def __str__(self) -> str:
        """List the calibration's instruments, for use in a message."""
        primary_names = self._primary_names or ["its own instrument"]
        return ", ".join([*primary_names, *self._transfers])

    def is_primary(self, instrument: str) -> bool:
        """Return whether `instrument` is the name or serial number of a primary instrument."""
        return instrument in self._primary_names or instrument in self._primary_serials

    def resolve_route(self, scan: Scan) -> str | None:
        """Return the route of `scan`, or None if its instrument is unknown or ambiguous."""
        if scan.instrument in self._transfers:
            return scan.instrument
        if not (self._primary_names or self._transfers):
            return PRIMARY_ROUTE
        if scan.instrument:
            return PRIMARY_ROUTE if self.is_primary(scan.instrument) else None
        if not scan.instrument_serial:
            return None if self._transfers and self._primary_names else PRIMARY_ROUTE
        # After a lamp change, one serial number can belong to more than one route.
        routes = [name for name, transfer in self._transfers.items() if scan.instrument_serial in transfer["serials"]]
        if self.is_primary(scan.instrument_serial):
            routes.append(PRIMARY_ROUTE)
        return routes[0] if len(routes) == 1 else None
