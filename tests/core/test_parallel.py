"""Ordering and error handling of `map_in_threads`."""

import itertools
import threading
import time

import pytest

from loamlight.core.parallel import map_in_threads

TIMEOUT_SECONDS = 30


def test_yields_concurrent_results_in_input_order():
    later_chunk_finished = threading.Event()

    def process_chunk(chunk):
        # Chunk 0 blocks until a later chunk finishes, which requires a second thread.
        if chunk == 0:
            assert later_chunk_finished.wait(TIMEOUT_SECONDS)
        later_chunk_finished.set()
        return 10 * chunk

    assert list(map_in_threads(process_chunk, range(20), thread_count=2)) == list(range(0, 200, 10))


def run_with_failing_first_chunk(chunks):
    """Map `chunks` in three threads, and return those that had finished when the exception propagated."""
    finished_chunks = []

    def process_chunk(chunk):
        if chunk == 0:
            raise ValueError("Chunk 0 failed.")
        time.sleep(0.05 / chunk)
        finished_chunks.append(chunk)

    with pytest.raises(ValueError, match="Chunk 0 failed"):
        list(map_in_threads(process_chunk, chunks, thread_count=3))
    return sorted(finished_chunks)


def test_exception_propagates_after_pending_chunks_finish():
    assert run_with_failing_first_chunk(itertools.count()) == [1, 2, 3]


def test_exception_stops_consuming_chunks():
    chunks = itertools.count()
    run_with_failing_first_chunk(chunks)
    assert next(chunks) == 4
