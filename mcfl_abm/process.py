"""Settings of the whole process that are held while runs go on, and then given back."""

import gc
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from threadpoolctl import ThreadpoolController

COLLECT_AFTER = 100_000  # New objects.


def one_blas_thread() -> AbstractContextManager[Any]:
    """Threads change the last digits of a sum, and would fight with other workers."""
    return _thread_pools().limit(limits=1, user_api="blas")


@cache
def _thread_pools() -> "ThreadpoolController":
    import scipy.linalg  # noqa: F401  It has its own BLAS, which must be loaded to be found.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def rare_collections() -> Iterator[None]:
    """Spare the collector's passes over torch's and pandas' objects, a fifth of a short run.

    It also keeps a run's objects young, so that `gc.collect(1)` frees them cheaply.
    """
    before = gc.get_threshold()
    gc.set_threshold(COLLECT_AFTER, *before[1:])
    try:
        yield
    finally:
        gc.set_threshold(*before)
