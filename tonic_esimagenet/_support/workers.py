"""Work spread over processes, and its progress bar."""

import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any, TypeVar

from tqdm import tqdm

Task = TypeVar("Task")
Result = TypeVar("Result")

_TASKS_AHEAD = 8  # for each worker: enough to ride out a slow task, few enough for flat memory
_MOST_ON_WINDOWS = 61  # a pool there refuses more
_work: Callable[[Any], Any]


class Progress(tqdm):
    """A bar on a terminal, and a line now and then in a log."""

    monitor_interval = 0  # the monitor is a thread, which a fork must not meet

    def __init__(self, label: str, total: int | None, shown: bool, **options: Any) -> None:
        if not sys.stderr.isatty():
            options |= {"delay": 2, "mininterval": 10}
        super().__init__(desc=label, total=total, disable=not shown, miniters=1, **options)


def worker_count(workers: int | None) -> int:
    """`workers`, or for None the number of cores that this process may use."""
    if workers is None:
        workers = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    if workers < 1:
        raise ValueError(f"workers is a whole number from 1, not {workers!r}")
    return min(workers, _MOST_ON_WINDOWS) if sys.platform == "win32" else workers


def map_in_order(
    work: Callable[[Task], Result], tasks: Iterable[Task], workers: int
) -> Generator[Result, None, None]:
    """`map(work, tasks)`. `work` is sent to each process once, so it may be large."""
    if workers <= 1:
        yield from map(work, tasks)
        return
    pool = ProcessPoolExecutor(workers, initializer=_start_worker, initargs=(work,))
    waiting: deque[Future[Result]] = deque()
    try:
        for task in tasks:
            waiting.append(pool.submit(_run, task))
            if len(waiting) > _TASKS_AHEAD * workers:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    except BrokenProcessPool as error:
        raise ChildProcessError(
            "a worker process died, perhaps for lack of memory: run this again with fewer workers"
        ) from error
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker(work: Callable[[Any], Any]) -> None:
    global _work
    _work = work
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # a fork inherits the command's handler
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """A pool's workers would outlive a killed parent, and write beside the next run."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _run(task: Any) -> Any:
    return _work(task)
