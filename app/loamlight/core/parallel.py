"""Processing the chunks of a large job in threads. Inference and database calls both release the GIL."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Output = TypeVar("Output")


def map_in_threads(
    process_chunk: Callable[[Item], Output], chunks: Iterable[Item], thread_count: int
) -> Iterator[Output]:
    """Yield `process_chunk(chunk)` for each chunk in order, with at most `thread_count + 1` chunks pending.

    An exception propagates only after all pending chunks have finished.
    """
    pending_futures: deque[Future[Output]] = deque()
    with ThreadPoolExecutor(thread_count) as pool:
        for chunk in chunks:
            pending_futures.append(pool.submit(process_chunk, chunk))
            if len(pending_futures) > thread_count:
                yield pending_futures.popleft().result()
        while pending_futures:
            yield pending_futures.popleft().result()
