"""Dynamic batching: small jobs that are queued at the same time run together, with no delay to fill a batch."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Generic, TypeVar

from loamlight.core.errors import ServiceOverloadedError
from loamlight.service.metrics import QUEUE_SECONDS

JobT = TypeVar("JobT")
ResultT = TypeVar("ResultT")

_MAX_EVENT_LOOP_BLOCK_SECONDS = 0.02


class Batcher(Generic[JobT, ResultT]):
    """Queues jobs from coroutines, and processes them in batches on one worker thread."""

    def __init__(
        self,
        process_batch: Callable[[list[JobT]], Sequence[ResultT | Exception]],
        max_batch_size: int,
        max_queue_size: int,
    ) -> None:
        """`process_batch` returns a result or an exception for each job, in order.

        Both limits apply to the sum of the jobs' sizes. A batch takes jobs until it reaches `max_batch_size`.
        """
        self._process_batch = process_batch
        self._max_batch_size = max_batch_size
        self._free_capacity = max_queue_size
        # Each entry is (job, size, enqueue time, future).
        self._queue: deque[tuple[JobT, int, float, asyncio.Future[ResultT]]] = deque()
        self._executor = ThreadPoolExecutor(max_workers=1, thread_name_prefix="batcher")
        self._drain_task: asyncio.Task[None] | None = None

    async def submit(self, job: JobT, size: int) -> ResultT:
        """Queue `job`, and return its result or raise its exception.

        Raises `ServiceOverloadedError` if `size` exceeds the free capacity. An empty queue accepts a job of any size.
        """
        if self._queue and size > self._free_capacity:
            raise ServiceOverloadedError
        future: asyncio.Future[ResultT] = asyncio.get_running_loop().create_future()
        self._queue.append((job, size, time.perf_counter(), future))
        self._free_capacity -= size
        if self._drain_task is None:
            self._drain_task = asyncio.create_task(self._drain_queue())
        return await future

    async def _drain_queue(self) -> None:
        while self._queue:
            await self._collect_pending_requests()
            jobs, futures = self._pop_batch()
            try:
                outcomes = await self._run_batch(jobs)
            except Exception as error:
                outcomes = [error] * len(jobs)
            for future, outcome in zip(futures, outcomes, strict=True):
                if future.cancelled():
                    continue
                if isinstance(outcome, Exception):
                    future.set_exception(outcome)
                else:
                    future.set_result(outcome)
        self._drain_task = None

    async def _collect_pending_requests(self) -> None:
        """Yield to the event loop until the queue stops growing or holds `max_batch_size` requests."""
        previous_length = 0
        while previous_length < len(self._queue) < self._max_batch_size:
            previous_length = len(self._queue)
            # A request that is still in its socket's buffer takes two event loop iterations to reach the queue.
            await asyncio.sleep(0)
            await asyncio.sleep(0)

    def _pop_batch(self) -> tuple[list[JobT], list[asyncio.Future[ResultT]]]:
        jobs, futures = [], []
        batch_size = 0
        now = time.perf_counter()
        while self._queue and batch_size < self._max_batch_size:
            job, size, enqueue_time, future = self._queue.popleft()
            QUEUE_SECONDS.observe(now - enqueue_time)
            jobs.append(job)
            futures.append(future)
            batch_size += size
        self._free_capacity += batch_size
        return jobs, futures

    async def _run_batch(self, jobs: list[JobT]) -> Sequence[ResultT | Exception]:
        """Process `jobs` on the worker thread, blocking the event loop for up to `_MAX_EVENT_LOOP_BLOCK_SECONDS`.

        Without the blocking, the two threads contend for the GIL, which lowers throughput by 20%.
        """
        batch_future = self._executor.submit(self._process_batch, jobs)
        if wait([batch_future], timeout=_MAX_EVENT_LOOP_BLOCK_SECONDS).not_done:
            await asyncio.wrap_future(batch_future)
        return batch_future.result()
