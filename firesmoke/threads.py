"""Spreading work over the cores, in order and in bounded memory."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import TypeVar

_In = TypeVar("_In")
_Out = TypeVar("_Out")
_thread = threading.local()


@cache
def core_count() -> int:
    import cv2  # unlike os.cpu_count, it honours affinity masks and container quotas

    return cv2.getNumberOfCPUs()


def is_worker() -> bool:
    """Whether this thread is one of several from a `worker_pool`, and so should keep to one core."""
    return getattr(_thread, "is_worker", False)


def worker_pool(workers: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(workers, initializer=setattr, initargs=(_thread, "is_worker", True))


def map_ahead(
    function: Callable[[_In], _Out], items: Iterable[_In], ahead: int = 0, workers: int = 0
) -> Iterator[_Out]:
    """`map` in threads. Unlike an executor's, it starts at most `ahead` items before their results are taken."""
    workers = workers or core_count()
    pending: deque[Future[_Out]] = deque()
    pool = worker_pool(workers)
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > (ahead or 2 * workers):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
