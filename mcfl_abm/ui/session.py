"""One tab's live model. Play and training each have a thread, so the page never waits."""

import logging
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import tomli_w
from msgspec import structs

from mcfl_abm.analysis.export import to_csv
from mcfl_abm.assembly.setting import Setting
from mcfl_abm.assembly.workshop import Workshop
from mcfl_abm.errors import InputError
from mcfl_abm.game.protocol import Snapshot
from mcfl_abm.measures.rows import result_rows
from mcfl_abm.models.arms import labelled, model_of
from mcfl_abm.models.base import GameModel
from mcfl_abm.models.reporters import play_rows
from mcfl_abm.plugins import short_name
from mcfl_abm.scenario.files import load_scenario
from mcfl_abm.scenario.parse import plugins_of, to_dict
from mcfl_abm.scenario.schema import Change, Scenario, pays_by_rows
from mcfl_abm.store.tables import to_arrow
from mcfl_abm.types import Rows
from mcfl_abm.ui.panels import Reasons
from mcfl_abm.ui.view import View

_ROUND_SECONDS = 0.7
_TRAINING = threading.Lock()  # torch's thread count belongs to the whole process.


@dataclass(frozen=True, eq=False)
class State:
    scenario: Scenario | None = None
    view: View | None = None
    why: Reasons | None = None
    coming: str | None = None  # A mechanism that is announced for the next round.
    warnings: tuple[str, ...] = ()
    error: str | None = None
    is_playing: bool = False
    is_loading: bool = True


class Session:
    def __init__(self, trusted_code: list[str], publish: Callable[[State], None]) -> None:
        self.state, self._publish, self._trusted = State(), publish, set(trusted_code)
        self._workshop = Workshop()
        self._player, self._trainer = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        self._lock = threading.RLock()
        self._model: GameModel | None = None
        self._picked = 0

    def reset(self, source: str, overrides: Mapping[str, Any]) -> None:
        self._update(is_playing=False, is_loading=True, error=None)
        self._later(self._player, lambda: self._reset(source, overrides))

    def step(self) -> None:
        self._later(self._player, self._step)

    def play(self) -> None:
        self._update(is_playing=True)
        self._later(self._player, self._keep_playing)

    def pause(self) -> None:
        self._update(is_playing=False)

    def pick(self, owner: int) -> None:
        self._picked = owner
        self._later(self._player, lambda: self._update(why=self._reasons()))

    def announce(self, mechanism: str) -> None:
        """Change the rule from the next round on. Owners who had come to rest respond at once."""

        def change() -> None:
            assert self._model is not None
            was_at_rest = self._model.status is not None
            self._model.change_rules(mechanism)
            self._update(coming=short_name(mechanism), error=None)
            if was_at_rest:
                self.play()

        self._later(self._player, change)

    def complain(self, error: InputError) -> None:
        self._update(error=str(error), is_playing=False, is_loading=False)

    def close(self) -> None:
        self._publish = lambda state: None
        self.pause()
        for pool in (self._player, self._trainer):
            pool.shutdown(wait=False, cancel_futures=True)

    def scenario_file(self) -> bytes:
        """The scenario with which `mcfl run` repeats this play, changes of rule included."""
        assert self._model is not None
        return tomli_w.dumps(to_dict(_as_played(self._model))).encode()

    def csv(self, table: str) -> bytes:
        def export() -> bytes:
            assert self._model is not None
            model = self._model
            with _TRAINING:
                is_logged, now = table in ("rounds", "owners"), model.platform.snapshot
                rows = play_rows(model) if is_logged else result_rows(model.setting, now)
            arrow = to_arrow(
                table, labelled(model, rows.get(table, [])), model.setting.scenario.game
            )
            return to_csv(arrow.to_pandas()).encode("utf-8-sig")

        return self._player.submit(export).result()

    def _reset(self, source: str, overrides: Mapping[str, Any]) -> None:
        scenario = load_scenario(source, overrides)
        if not self._trusted.issuperset(plugins_of(scenario)):
            raise InputError("The page loads no new code. Name your file when you start `mcfl ui`.")
        setting = Setting(scenario, self._workshop)
        model = model_of(setting)
        self._picked = min(self._picked, len(model.owners) - 1)
        with self._lock:
            self._model = model
            self._show({}, scenario=scenario, warnings=tuple(setting.warnings()), is_loading=False)

    def _step(self) -> None:
        if self._model is not None and self._model.status is None:
            self._model.step()
            self._show(None)

    def _keep_playing(self) -> None:
        if not self.state.is_playing:
            return
        self._step()
        if self._model is None or self._model.status is not None:
            self.pause()
        else:
            time.sleep(_ROUND_SECONDS)
            self._later(self._player, self._keep_playing)

    def _show(self, bills: dict[int, float] | None, **changes: Any) -> None:
        assert self._model is not None
        model, still = self._model, self._model.platform.snapshot
        view, why = View.of_model(model), self._reasons()
        with self._lock:
            kept = self.state.view.bills if bills is None and self.state.view else {}
            self._update(view=replace(view, bills=kept), why=why, coming=None, **changes)
        self._later(self._trainer, lambda: self._train(model, still))

    def _train(self, model: GameModel, still: Snapshot) -> None:
        if model is not self._model:
            return
        with _TRAINING:
            rows: Rows = result_rows(model.setting, still)
        with self._lock:
            if model is self._model and (view := self.state.view) is not None:
                (summary,) = rows["summary"]
                view = replace(
                    view, bills=view.bills | {still.round: summary.get("sync_cost", np.nan)}
                )
                if still.round == view.rounds[-1]["round"]:
                    view = replace(view, summary=summary, training=rows.get("training", []))
                self._update(view=view)

    def _reasons(self) -> Reasons | None:
        if self._model is None:
            return None
        owner = self._model.owners[self._picked]
        seen = owner.faced or owner.situation
        amount, count = round(sum(owner.action)), len(owner.action)
        points = 3 if pays_by_rows(self._model.setting.scenario) else 16

        def spread(low: int, high: int, own: int) -> list[int]:
            return sorted({own, *np.linspace(low, high, points).round().astype(int).tolist()})

        counts = spread(1, min(seen.limit, amount or seen.size), count)
        amounts = spread(0, seen.size, amount)
        by_count = seen.utility([seen.even(amount or seen.size, k) for k in counts]).tolist()
        by_amount = seen.utility([seen.even(a, count or 1) for a in amounts]).tolist()
        return Reasons(
            owner.index,
            list(zip(counts, by_count, strict=True)),
            list(zip(amounts, by_amount, strict=True)),
            count,
            amount,
            seen.options.utility(owner.move),
        )

    def _update(self, **changes: Any) -> None:
        with self._lock:
            self.state = replace(self.state, **changes)
        self._publish(self.state)

    def _later(self, pool: ThreadPoolExecutor, work: Callable[[], None]) -> None:
        def guarded() -> None:
            try:
                work()
            except InputError as error:
                self.complain(error)
            except Exception as error:  # Otherwise the page would wait for ever.
                logging.getLogger("mcfl_abm").exception("The model failed.")
                self.complain(InputError(f"The model failed: {error!r}. Press Reset."))

        pool.submit(guarded)


def _as_played(model: GameModel) -> Scenario:
    scenario, first = model.setting.scenario, (model.platform.first_rules.mechanism,)
    changes = tuple(Change(round_, **fields) for round_, fields in model.platform.changes)
    return structs.replace(
        scenario,
        platform=structs.replace(scenario.platform, mechanisms=first, changes=changes),
        training=structs.replace(scenario.training, aggregation=scenario.training.aggregation[:1]),
        max_rounds=max([scenario.max_rounds, *(change.round for change in changes)]),
    )
