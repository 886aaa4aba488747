"""Process-level parallelism. Small models train much faster on one core each than on several threads in sequence."""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import torch
from joblib import Parallel, delayed, parallel_config

TaskT = TypeVar("TaskT")
ResultT = TypeVar("ResultT")


def map_in_processes(run_task: Callable[[TaskT], ResultT], tasks: Sequence[TaskT]) -> Iterator[ResultT]:
    """Apply `run_task` to `tasks` in single-threaded worker processes, and yield the results in order.

    Unlike `multiprocessing`, joblib does not re-import the caller's script, which therefore needs no `__main__` guard.
    """
    worker_count = min(len(tasks), torch.get_num_threads(), os.cpu_count() or 1)
    if worker_count <= 1:
        return map(run_task, tasks)
    with parallel_config("loky", inner_max_num_threads=1):
        pool = Parallel(worker_count, return_as="generator", batch_size=1, max_nbytes=None)
        return pool(map(delayed(run_task), tasks))
