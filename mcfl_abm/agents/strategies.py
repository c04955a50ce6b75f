"""How an owner chooses: each strategy maps its situation and a generator to an action."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.random import Generator

from mcfl_abm.game.sharing import spread
from mcfl_abm.game.situation import Situation
from mcfl_abm.game.splits import Splits, can_enumerate, even, every_action
from mcfl_abm.scenario.schema import Owners
from mcfl_abm.types import Action

Strategy = Callable[[Situation, Generator], Action]

_MENU_STEPS = 10


def best(situation: Situation, rng: Generator) -> Action:
    return situation.best().action


def honest(situation: Situation, rng: Generator) -> Action:
    """All its data under one identity, whatever that pays."""
    return (situation.size,)


def local(situation: Situation, rng: Generator) -> Action:
    """Take the best small step: one identity, one sample or a tenth of its data, up or down."""
    amount, count = sum(situation.current), len(situation.current)
    tenth = max(1, situation.size // 10)
    steps = [situation.even(amount, count + change) for change in (-1, 1)]
    steps += [situation.even(amount + change, max(count, 1)) for change in (tenth, 1, -1, -tenth)]
    nearby = [situation.current, *sorted(set(steps), key=lambda a: (len(a), -sum(a)))]
    utilities = situation.utility(nearby)
    good_enough = utilities.max() - situation.options.tolerance(utilities.max())
    return nearby[int(np.argmax(utilities >= good_enough))]


def logit(situation: Situation, rng: Generator, temperature: float) -> Action:
    """Choose with chance proportional to exp(utility / temperature)."""
    actions = menu(situation.size, situation.limit)
    utilities = situation.options.utilities(actions)
    return actions.action(int(np.argmax(utilities + temperature * rng.gumbel(size=len(actions)))))


def imitate(situation: Situation, rng: Generator, by: str) -> Action:
    """Copy the identity count and the fraction given of the best-off neighbour, if better off."""
    assert situation.me is not None
    model = max([situation.me, *situation.neighbours()], key=lambda other: getattr(other, by))
    lead = getattr(model, by) - getattr(situation.me, by)
    if lead <= situation.options.tolerance(model.utility):
        return situation.current
    amount = -(-situation.size * sum(model.action) // model.size)
    return situation.even(amount, len(model.action))


def menu(size: int, limit: int) -> Splits:
    """Every action of a small owner. A large one's tenths, evenly split, and staying out."""
    if can_enumerate(size, limit):
        return every_action(size, limit)
    amounts = np.unique(-(-size * np.arange(1, _MENU_STEPS + 1) // _MENU_STEPS))
    counts = np.arange(1, min(limit, _MENU_STEPS) + 1)
    counts = np.union1d(counts, np.geomspace(counts[-1], limit, _MENU_STEPS).round().astype(int))
    pairs = np.array([(a, count) for count in counts for a in amounts if a >= count])
    return Splits.joined([Splits.of([()]), even(*pairs.T)])


def gradient(situation: Situation, rng: Generator, step_size: float) -> Action:
    """Move the amount shared along the slope of utility, within range."""
    amount, count, nudge = (
        sum(situation.current),
        max(len(situation.current), 1),
        1e-6 * situation.size,
    )
    low, high = max(amount - nudge, nudge / 2), min(amount + nudge, situation.size)
    below, above = (situation.options.utility(spread(x, count)) for x in (low, high))
    moved = amount + step_size * (above - below) / (high - low)
    return spread(min(max(moved, 0.0), situation.size), count)


def built_in(owners: Owners, game: str = "splitting") -> dict[str, Strategy]:
    if game == "sharing":
        return {
            "best": best,
            "honest": honest,
            "gradient": partial(gradient, step_size=owners.step_size),
        }
    return {
        "best": best,
        "honest": honest,
        "local": local,
        "logit": partial(logit, temperature=owners.temperature),
        "imitate": partial(imitate, by=owners.imitate_by),
    }


CONTENT_WITHOUT_REGRET = ("best", "honest", "local", "gradient")
"""These never leave an equilibrium, so play may stop on reaching one."""
