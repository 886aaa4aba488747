"""Asynchronous predictor lookup for small requests. A cache hit needs no database query and no worker thread."""

import asyncio
from weakref import WeakValueDictionary

from starlette.concurrency import run_in_threadpool

from loamlight.calibration.predictor import Predictor
from loamlight.service.calibration.registry import CalibrationRegistry


class PredictorCache:
    """Reads the predictor cache of a `CalibrationRegistry`, and coalesces concurrent lookups on a cache miss."""

    def __init__(self, calibrations: CalibrationRegistry) -> None:
        self._calibrations = calibrations
        self._lookup_tasks = WeakValueDictionary[tuple[str | None, str | None], asyncio.Task[Predictor]]()

    async def get_predictor(self, model: str | None, calibration: str | None) -> Predictor:
        """Return the predictor for `model` and `calibration`.

        A call first awaits any pending lookup of the same pair, instead of opening another database connection.
        """
        pending_task = self._lookup_tasks.get((model, calibration))
        if pending_task and not pending_task.done():
            await asyncio.shield(pending_task)
        if predictor := self._calibrations.get_cached_predictor(model, calibration):
            return predictor
        lookup_task = asyncio.create_task(run_in_threadpool(self._calibrations.get_predictor, model, calibration))
        self._lookup_tasks[model, calibration] = lookup_task
        return await asyncio.shield(lookup_task)
