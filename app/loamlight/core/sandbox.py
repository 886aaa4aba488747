"""Running third-party parsers in a worker process with memory and CPU limits.

A workbook of a few hundred bytes can cause an allocation of gigabytes, on which a Rust or C++ parser aborts its
process. The worker is a plain subprocess, because `multiprocessing` would re-execute the user's script and could not
stream rows. The resource limits apply only on Linux.
"""

import atexit
import os
import pickle
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import IO, Any, TypeVar

from loamlight.core.errors import LoamlightError
from loamlight.core.streams import FileContent, get_size_bytes, to_rewound_stream

Item = TypeVar("Item")

# The limits for one file. Twice the file size is added to the memory limit.
_MAX_MEMORY_BYTES = 1200 * 2**20
_MAX_CPU_SECONDS = 120
# The worker sends its pickled items whenever they exceed this size.
_BATCH_BYTES = 2**21
# A worker that has parsed a larger file, or sent more batches, retains too much memory to be reused.
_MAX_FILE_BYTES_FOR_REUSE = 2**23
_MAX_BATCHES_FOR_REUSE = 8
_MAX_IDLE_WORKERS = 2
_LOW_MEMORY_ENVIRONMENT = {"ARROW_DEFAULT_MEMORY_POOL": "system", "OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}


class ParserResourceLimitError(LoamlightError):
    """The worker process exited before it finished parsing."""

    def __init__(self) -> None:
        super().__init__(
            "Parsing the file exceeded the memory or CPU time limit. Delete any cells far outside the table, or save "
            "it as CSV."
        )


class _Worker:
    """A subprocess that reads parsing tasks from stdin and writes batches of pickled items to stdout."""

    def __init__(self) -> None:
        self._parent_pid = os.getpid()
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | _LOW_MEMORY_ENVIRONMENT | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
            start_new_session=True,
        )

    @property
    def is_usable(self) -> bool:
        """Whether the worker is running and was not inherited through a fork."""
        return self._parent_pid == os.getpid() and self._process.poll() is None

    def run_task(self, task: tuple[Any, ...], content: FileContent) -> Iterator[tuple[list[bytes], bool]]:
        """Send `task` and `content` to the worker, and yield its `(batch, is_last_batch)` responses."""
        assert self._process.stdin and self._process.stdout
        try:
            _send_message(self._process.stdin, task)
            shutil.copyfileobj(to_rewound_stream(content), self._process.stdin)
            self._process.stdin.flush()
            while True:
                yield pickle.load(self._process.stdout)
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            raise ParserResourceLimitError from None

    def close(self) -> None:
        with suppress(BrokenPipeError), self._process:
            self._process.kill()


_idle_workers: list[_Worker] = []


@atexit.register
def _close_idle_workers() -> None:
    for worker in _idle_workers:
        if worker.is_usable:
            worker.close()


def run_in_sandbox(parse: Callable[..., Iterable[Item]], content: FileContent, *arguments: Any) -> Iterator[Item]:
    """Call `parse(content_bytes, *arguments)` in a worker process and yield its items.

    Parser exceptions are raised as `LoamlightError`, and the worker's exit as `ParserResourceLimitError`. The parser's
    stdout and stderr are discarded.
    """
    file_bytes = get_size_bytes(content)
    worker = _acquire_worker()
    is_worker_released = False
    try:
        responses = worker.run_task((parse, file_bytes, arguments), content)
        for batch_index, (batch, is_last_batch) in enumerate(responses):
            # Release the worker before yielding the last batch, because the caller may consume only the first item.
            is_reusable = file_bytes < _MAX_FILE_BYTES_FOR_REUSE and batch_index < _MAX_BATCHES_FOR_REUSE
            if is_last_batch and is_reusable and len(_idle_workers) < _MAX_IDLE_WORKERS:
                _idle_workers.append(worker)
                is_worker_released = True
            for item in map(pickle.loads, batch):
                if isinstance(item, Exception):
                    raise item
                yield item
            if is_last_batch:
                return
    finally:
        if not is_worker_released:
            worker.close()


def _acquire_worker() -> _Worker:
    """Return a usable idle worker, or start a new one."""
    with suppress(IndexError):
        while True:
            worker = _idle_workers.pop()
            if worker.is_usable:
                return worker
    return _Worker()


def _send_message(pipe: IO[bytes], message: tuple[Any, ...]) -> None:
    pickle.dump(message, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()


def _set_resource_limits(file_bytes: int) -> None:
    if sys.platform == "linux":
        import resource

        used_cpu_seconds = round(os.times().user + os.times().system)
        soft_limits = {
            resource.RLIMIT_DATA: _MAX_MEMORY_BYTES + 2 * file_bytes,
            resource.RLIMIT_CPU: used_cpu_seconds + _MAX_CPU_SECONDS,
            resource.RLIMIT_CORE: 0,
        }
        for resource_id, soft_limit in soft_limits.items():
            # `setrlimit` raises ValueError if the inherited hard limit is lower. That limit then stays in effect.
            with suppress(ValueError):
                _, hard_limit = resource.getrlimit(resource_id)
                resource.setrlimit(resource_id, (soft_limit, hard_limit))


def _execute_task(
    response_pipe: IO[bytes], parse: Callable[..., Iterable[Any]], file_bytes: int, arguments: tuple[Any, ...]
) -> None:
    """Parse `file_bytes` bytes from stdin and send the items in batches. An exception is sent as the last item."""
    _set_resource_limits(file_bytes)
    data = sys.stdin.buffer.read(file_bytes)
    batch: list[bytes] = []
    batch_bytes = 0
    try:
        for item in parse(data, *arguments):
            batch.append(pickle.dumps(item, pickle.HIGHEST_PROTOCOL))
            batch_bytes += len(batch[-1])
            if batch_bytes > _BATCH_BYTES:
                _send_message(response_pipe, (batch, False))
                batch = []
                batch_bytes = 0
    except MemoryError:
        raise
    except LoamlightError as error:
        batch.append(pickle.dumps(error))
    except BaseException as error:
        # Third-party parsers raise arbitrary exceptions on corrupt input, and a Rust panic is a BaseException.
        batch.append(pickle.dumps(LoamlightError(f"The file is damaged ({str(error)[:100]}). Save it again.")))
    _send_message(response_pipe, (batch, True))


if __name__ == "__main__":
    with os.fdopen(os.dup(1), "wb") as pipe:
        # Redirect stdout to stderr, so that a parser's output cannot corrupt the responses.
        os.dup2(2, 1)
        while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
            _execute_task(pipe, *pickle.load(sys.stdin.buffer))
