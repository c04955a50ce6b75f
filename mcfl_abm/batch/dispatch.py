"""Deal jobs to Dask workers in chunks, keeping each seed's jobs together for what they share."""

import pickle
import queue
import signal
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from distributed import Client, Future, KilledWorker, WorkerPlugin, get_worker

from mcfl_abm import __version__
from mcfl_abm.batch.worker import Job, work
from mcfl_abm.errors import InputError
from mcfl_abm.models.workshop import Workshop
from mcfl_abm.store.journal import Finished, pack_failure

_CHUNK_SECONDS = 0.5  # A task costs Dask milliseconds; a crash costs at most this much work.
_LARGEST_CHUNK = 500


class _Supplies(WorkerPlugin):
    """Carries the data to every worker, those that join later included."""

    def __init__(self, workshop: Workshop) -> None:
        self.packed, self.version = pickle.dumps(workshop.supplies()), __version__

    def setup(self, worker: Any) -> None:
        if self.version != __version__:
            raise RuntimeError(f"this worker has mcfl-abm {__version__}")
        self.workshop, self.lock = Workshop(*pickle.loads(self.packed)), threading.Lock()


def _work_chunk(plugin_name: str, jobs: bytes) -> tuple[list[Finished], float]:
    supplies: Any = get_worker().plugins[plugin_name]
    with supplies.lock:  # The caches and torch's thread count belong to the whole process.
        start = time.perf_counter()
        return list(work(pickle.loads(jobs), supplies.workshop)), time.perf_counter() - start


@dataclass
class _Lane:
    """One worker's share of the jobs."""

    waiting: deque[Job] = field(default_factory=deque)
    chunk_size: int = 1
    is_busy: bool = False


class Dispatcher:
    def __init__(self, client: Client, jobs: Iterable[Job], on_idle: Callable[[], None]) -> None:
        self.client, self.on_idle = client, on_idle
        self.name = f"mcfl-{uuid.uuid4().hex}"
        self.seeds = (list(same) for _, same in groupby(jobs, key=lambda job: job[2]))
        self.is_interrupted = False
        self.lanes: dict[str, _Lane] = {}
        self.suspects: deque[Job] = deque()  # From a chunk that killed its workers.
        self.flying: dict[Future[Any], tuple[_Lane, list[Job]]] = {}
        self.landed: queue.SimpleQueue[Future[Any]] = queue.SimpleQueue()

    def results(self, workshop: Workshop) -> Iterator[list[Finished]]:
        try:
            self.client.register_plugin(_Supplies(workshop), name=self.name)
        except Exception as error:  # Whatever a remote machine raised while unpacking it.
            raise InputError(
                f"The cluster cannot take the work ({error}). "
                f"Install mcfl-abm {__version__} for its scheduler and every worker."
            ) from None
        try:
            with self._interrupts_deferred():
                while self._fill_lanes():
                    with suppress(queue.Empty):  # Look for new workers now and then.
                        yield self._land(self.landed.get(timeout=0.5))
        except (CancelledError, OSError):
            raise InputError(
                "The connection to the Dask scheduler was lost. The runs finished so far are "
                "kept: give the same command again."
            ) from None
        finally:
            if self.client.status == "running":
                with suppress(OSError, ValueError):
                    self.client.cancel(list(self.flying))
                    self.client.unregister_worker_plugin(self.name)

    @contextmanager
    def _interrupts_deferred(self) -> Iterator[None]:
        """Note Ctrl-C and act on it in the loop: raised inside a Future's finaliser, it is lost."""
        is_main = threading.current_thread() is threading.main_thread()
        if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
            yield
            return
        signal.signal(signal.SIGINT, lambda *_: setattr(self, "is_interrupted", True))
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, signal.default_int_handler)

    def _fill_lanes(self) -> bool:
        """Give every idle worker a chunk. Return whether anything is left to wait for."""
        while not (workers := self._workers()):
            self.on_idle()
            time.sleep(0.5)
        for worker in workers:
            lane = self.lanes.setdefault(worker, _Lane())
            if not lane.is_busy and (chunk := self._next_chunk(lane)):
                future = self.client.submit(
                    _work_chunk,
                    self.name,
                    pickle.dumps(chunk),  # Or Dask would search every job for futures.
                    key=f"mcfl-{uuid.uuid4().hex}",
                    workers=[worker],
                    allow_other_workers=True,
                )
                lane.is_busy, self.flying[future] = True, (lane, chunk)
                future.add_done_callback(self.landed.put)
        return bool(self.flying)

    def _workers(self) -> list[str]:
        if self.is_interrupted:
            raise KeyboardInterrupt
        if self.client.status != "running":
            raise CancelledError
        return list(self.client.nthreads())

    def _next_chunk(self, lane: _Lane) -> list[Job]:
        if self.suspects:
            return [self.suspects.popleft()]
        while len(lane.waiting) < lane.chunk_size and (jobs := next(self.seeds, None)):
            lane.waiting += jobs
        if not lane.waiting:  # Take half from the longest queue, which may be a lost worker's.
            longest = max((other.waiting for other in self.lanes.values()), key=len)
            lane.waiting.extendleft([longest.pop() for _ in range(-(-len(longest) // 2))])
        return [lane.waiting.popleft() for _ in range(min(lane.chunk_size, len(lane.waiting)))]

    def _land(self, future: "Future[Any]") -> list[Finished]:
        lane, chunk = self.flying.pop(future)
        lane.is_busy = False
        try:
            finished, seconds = future.result()
        except KilledWorker:
            if len(chunk) > 1:
                self.suspects += chunk
                return []
            reason = "Its worker died each time it was tried, perhaps for lack of memory."
            return [(chunk[0][0], False, pack_failure(reason))]
        fitting = int(_CHUNK_SECONDS * len(chunk) / max(seconds, 1e-6))
        lane.chunk_size = max(1, min(fitting, 8 * lane.chunk_size, _LARGEST_CHUNK))
        return list(finished)
