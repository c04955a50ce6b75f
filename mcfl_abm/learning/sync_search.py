"""Search for the least number of synchronisations with which training reaches a target loss."""

from collections.abc import Callable
from dataclasses import dataclass

from mcfl_abm.progress import Pace
from mcfl_abm.scenario.schema import Training

EVERY_COUNT_UP_TO = 100  # Steps. Each count is a training run, so the cost grows as their square.
_ALWAYS_TRIED = 8  # The smallest counts.


@dataclass(frozen=True)
class Scan:
    """The counts that were tried, in rising order, and the final training loss with each."""

    counts: tuple[int, ...]
    losses: tuple[float | None, ...]  # None where training diverged.
    target: float | None  # None if centralised descent itself diverged.
    least: int | None  # None if no count that was tried is enough.


def search_syncs(
    final_loss: Callable[[int], float | None], target: float, settings: Training
) -> Scan:
    """Climb through the counts until one is enough, then bisect any that were stepped over.

    The answer is enough and one fewer is not. The loss need not fall with the count, so it is
    certainly the least only where no count was stepped over.
    """
    ladder, losses = _ladder(settings), dict[int, float | None]()
    bisections = 0 if len(ladder) == settings.steps else settings.steps.bit_length()
    pace = Pace("Measuring synchronisations (training.syncs skips this)", len(ladder) + bisections)

    def is_enough(count: int) -> bool:
        losses[count] = loss = final_loss(count)
        pace.advance()
        return loss is not None and loss <= target

    least = next(filter(is_enough, ladder), None)
    too_few = max((count for count in losses if count != least), default=0)
    while least is not None and least - too_few > 1:
        middle = (too_few + least) // 2
        too_few, least = (too_few, middle) if is_enough(middle) else (middle, least)
    counts = tuple(sorted(losses))
    return Scan(counts, tuple(losses[count] for count in counts), target, least)


def _ladder(settings: Training) -> list[int]:
    if settings.steps <= EVERY_COUNT_UP_TO or settings.sync_search == "every":
        return list(range(1, settings.steps + 1))
    counts = list(range(1, _ALWAYS_TRIED + 1))
    while counts[-1] < settings.steps:
        counts.append(min(2 * counts[-1], settings.steps))
    return counts
