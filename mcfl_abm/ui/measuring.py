"""Training and summing up in the background, so that play never waits for them."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from copy import copy
from typing import TypeVar

from mcfl_abm.assembly.setting import Setting
from mcfl_abm.assembly.workshop import Workshop
from mcfl_abm.measures.dynamics import course_figures
from mcfl_abm.measures.rows import result_rows
from mcfl_abm.models.base import GameModel
from mcfl_abm.types import Rows

T = TypeVar("T")
_TRAINING = threading.Lock()  # torch's thread count belongs to the whole process.


class Measurer:
    """It has its own trainers, since their caches cannot serve two threads."""

    def __init__(self, playing: Workshop) -> None:
        self._workshop, self._thread = Workshop(), ThreadPoolExecutor(1)
        self._workshop.sources, self._workshop.plugins = playing.sources, playing.plugins
        self._twin: tuple[Setting, Setting] | None = None

    def submit(self, work: Callable[[], T]) -> Future[T]:
        def alone() -> T:
            with _TRAINING:
                return work()

        return self._thread.submit(alone)

    def measure(self, model: GameModel) -> Future[Rows]:
        """Call it on the playing thread, which does the parts that need the game's caches."""
        setting, now, course = model.setting, model.platform.snapshot, model.platform.course
        _ = now.settlement, now.max_regret
        still, of_course = copy(now), {}
        still.game = now.game.under(now.game.rules)
        if course is not None and now.status is not None:
            of_course = course_figures(setting.scenario, now.game, course)

        def measured() -> Rows:
            found = result_rows(self._twin_of(setting), still)
            found["summary"][0] |= of_course
            return found

        rows = self.submit(measured)
        if setting.scenario.all_equilibria:  # Listing them settles profiles, as play does.
            wait([rows])
        return rows

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)

    def _twin_of(self, setting: Setting) -> Setting:
        if self._twin is None or self._twin[0] is not setting:
            self._twin = setting, Setting(setting.scenario, self._workshop, valued_as=setting)
        return self._twin[1]
