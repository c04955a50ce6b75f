"""`advise`: what stops splitting and what it costs. Every figure comes from playing the game."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace as changed
from typing import Any

import numpy as np
from msgspec.structs import replace

from mcfl_abm.api import run_and_save
from mcfl_abm.errors import InputError
from mcfl_abm.game.costs import Terms
from mcfl_abm.game.welfare import optimum
from mcfl_abm.models.logs import result_rows
from mcfl_abm.models.setting import Setting
from mcfl_abm.models.splitting import SplittingModel
from mcfl_abm.plugins import short_name
from mcfl_abm.runner import Progress, silent
from mcfl_abm.scenario.files import ScenarioSource
from mcfl_abm.store.results import Results
from mcfl_abm.types import Row
from mcfl_abm.value.counts import CountValue, tabulate

_CAPS = (1, 2, 3, 5, 10, 20, 50)
_FEE_DOUBLINGS = 12
_PRECISION, _REFIT_PRECISION = 1e-5, 5e-3
_REFITS = 12
_MARGIN = 0.01  # How far above and below a figure it is confirmed.


def advise(
    scenario: ScenarioSource = "digits",
    overrides: Mapping[str, Any] | None = None,
    out: str | os.PathLike[str] | None = None,
    *,
    data: Any = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Results:
    """Do what `run` does, and add advice for the platform as `results.manifest["advice"]`.

    The advice is for owners who respond best, in turn, under rules that do not change.
    """

    def advice(setting: Setting) -> dict[str, Any]:
        if setting.scenario.game == "sharing":
            raise InputError("The advice is about splitting. For a sharing game, use `mcfl run`.")
        return {"advice": _advice(setting.unchanging(), progress)}

    return run_and_save(scenario, overrides, out, data, overwrite, progress, advice)


def _advice(setting: Setting, progress: Progress) -> dict[str, Any]:
    mechanisms = setting.scenario.platform.mechanisms
    fees, caps = [], []
    for done, mechanism in enumerate(mechanisms):
        progress(f"{short_name(mechanism)}: trying fees and caps", done, len(mechanisms) + 1)
        fees.append(_fee_advice(setting, mechanism))
        caps += _cap_rows(setting, mechanism)
    progress("Crossover and membership", len(mechanisms), len(mechanisms) + 1)
    is_by_size = isinstance(setting.value, CountValue)
    return {
        "least_fee": {row["mechanism"]: row["least_fee"] for row in fees},
        "fees": fees,
        "caps": caps,
        "crossover": _crossover(setting) if is_by_size else None,
        "members": _members(setting) if is_by_size else None,
    }


def _played(
    setting: Setting, mechanism: str, terms: Sequence[Terms] | None = None, **prices: float
) -> SplittingModel:
    variant = copy(setting)
    variant.scenario = replace(
        setting.scenario, platform=replace(setting.scenario.platform, **prices)
    )
    variant.terms = list(terms or setting.terms)
    model = SplittingModel(variant, mechanism)
    model.play()
    return model


def _summary(model: SplittingModel) -> Row:
    return result_rows(model)["summary"][0]


def _splitters(model: SplittingModel) -> int:
    return sum(len(action) > 1 for action in model.profile)


def _refits(setting: Setting) -> Iterator[Setting]:
    for fit in setting.curve.refits[:_REFITS] if setting.curve else ():
        variant = copy(setting)
        variant.value = tabulate(setting.priced(fit), sum(setting.sizes))
        yield variant


def _range(figure: float, others: Sequence[float]) -> dict[str, float | None]:
    if not others:
        return {"low": None, "high": None}
    return {"low": min(figure, *others), "high": max(figure, *others)}


def _threshold(
    splits: Callable[[float], bool], guess: float, step: float, precision: float
) -> float:
    """Bracket outwards from the guess, then bisect. At the result, nobody splits."""
    low = high = guess
    while splits(high):
        low, high, step = high, high * step, step * step
    while low == high or not splits(low):
        if low < 1e-12 * guess:
            return 0.0
        high, low, step = low, low / step, step * step
    while high > low * (1 + precision):
        middle = (low * high) ** 0.5
        low, high = (middle, high) if splits(middle) else (low, middle)
    return float(high)


def _fee_advice(setting: Setting, mechanism: str) -> Row:
    def splits_in(variant: Setting) -> Callable[[float], bool]:
        return lambda fee: _splitters(_played(variant, mechanism, identity_fee=fee)) > 0

    splits, free = splits_in(setting), _played(setting, mechanism, identity_fee=0.0)
    row: Row = {"mechanism": short_name(mechanism), "least_fee": 0.0, **_range(0, [])}
    again = None
    if _splitters(free):
        # Owners who leave change the others' gains, so splitting need not fall with the fee.
        scale = float(np.abs(free.platform.settlement.payouts).sum()) or 1.0
        ladder = (scale * 0.5 ** np.arange(_FEE_DOUBLINGS)[::-1]).tolist()
        splitting = [splits(fee) for fee in ladder]
        first = splitting.index(False) if False in splitting else len(ladder) - 1
        fee = _threshold(splits, ladder[first], 2, _PRECISION)
        again = next(
            (f for f, does in zip(ladder, splitting, strict=True) if does and f > fee), None
        )
        others = [_threshold(splits_in(s), fee, 1.03, _REFIT_PRECISION) for s in _refits(setting)]
        row |= {"least_fee": fee, **_range(fee, others)}
    above, below = (
        _played(setting, mechanism, identity_fee=row["least_fee"] * (1 + side * _MARGIN))
        for side in (1, -1)
    )
    stayed = zip(free.owners, above.owners, strict=True)
    return row | {
        "splitters_just_above": _splitters(above),
        "splitters_just_below": _splitters(below),
        "splitting_returns_at": again,
        "driven_out": [
            after.name for before, after in stayed if before.action and not after.action
        ],
        "status": above.status,
        "net_welfare_without_fee": _summary(free).get("net_welfare"),
        "net_welfare_with_fee": _summary(above).get("net_welfare"),
    }


def _cap_rows(setting: Setting, mechanism: str) -> list[Row]:
    top = max(own.limit for own in setting.terms)
    rows = []
    for cap in [*(cap for cap in _CAPS if cap < top), top]:
        model = _played(
            setting, mechanism, [changed(t, limit=min(t.limit, cap)) for t in setting.terms]
        )
        summary = _summary(model)
        figures = {key: summary.get(key) for key in ("identities", "n_sync", "net_welfare")}
        rows.append(
            {
                "mechanism": short_name(mechanism),
                "cap": cap,
                "splitters": _splitters(model),
                **figures,
            }
        )
    return rows


def _crossover(setting: Setting) -> Row | None:
    """Corollary 5.4.1, with the payouts and synchronisations that play really gives."""

    def arms(variant: Setting, **prices: float) -> list[SplittingModel]:
        return [_played(variant, name, None, **prices) for name in ("shapley", "marginal")]

    def lead(models: list[SplittingModel]) -> float:
        return models[0].platform.settlement.paid - models[1].platform.settlement.paid

    models = arms(setting)
    shapley, marginal = map(_summary, models)
    if None in (shapley["n_sync"], marginal["n_sync"]):
        return None
    extra, traffic = (shapley[key] - marginal[key] for key in ("n_sync", "traffic_cost"))
    if extra <= 0 or lead(models) <= traffic:
        return None
    cost = (lead(models) - traffic) / extra

    def ahead_at(price: float) -> str:
        best = max(arms(setting, sync_cost=price), key=lambda m: _summary(m)["system_efficiency"])
        return best.platform.mechanism

    return {
        "sync_cost": cost,
        **_range(cost, [(lead(arms(variant)) - traffic) / extra for variant in _refits(setting)]),
        "ahead_just_below": ahead_at(cost * (1 - _MARGIN)),
        "ahead_just_above": ahead_at(cost * (1 + _MARGIN)),
    }


def _members(setting: Setting) -> Row | None:
    """Proposition 7.1. The bill for j members is that of training the j largest owners."""
    model, sizes = SplittingModel(setting, "marginal"), setting.sizes
    rank = np.argsort(np.argsort(np.negative(sizes), kind="stable"))
    bills = np.zeros(len(sizes) + 1)
    for count in range(1, len(bills)):
        trained = model.train(
            tuple((size,) * bool(r < count) for size, r in zip(sizes, rank, strict=True))
        )
        bills[count] = (
            np.inf if trained.n_sync is None else model.platform.bill(trained.n_sync, count)
        )
    if np.isinf(bills[1:]).all():
        return None

    def chosen(variant: Setting) -> Any:
        assert isinstance(variant.value, CountValue)
        return optimum(variant.value, variant.terms, bills)

    best = chosen(setting)
    admitted = [
        changed(own, limit=1) if amount else changed(own, limit=1, data_cost=1e100)
        for own, amount in zip(setting.terms, best.amounts, strict=True)
    ]
    counts = [int(np.count_nonzero(chosen(variant).amounts)) for variant in _refits(setting)]
    confirmed = _played(setting, "marginal", admitted, identity_fee=0.0, net_value_cost=0.0)
    return {
        "samples": {
            name: n for name, n in zip(setting.names, best.amounts.tolist(), strict=True) if n
        },
        **_range(int(np.count_nonzero(best.amounts)), counts),
        "net_welfare": best.welfare,
        "played_net_welfare": _summary(confirmed).get("net_welfare"),
        "is_exact": best.is_exact,
    }
