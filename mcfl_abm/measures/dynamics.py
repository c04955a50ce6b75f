"""The summary's figures for play that never rests, such as that of learners."""

from mcfl_abm.game.course import Course, Spell
from mcfl_abm.game.mean_play import as_played, mixed_apart
from mcfl_abm.game.protocol import Game
from mcfl_abm.scenario.schema import Scenario, pays_by_rows
from mcfl_abm.scenario.streams import Stream
from mcfl_abm.types import Row

_LEAST_ROUNDS = 20  # Fewer could look like an equilibrium by the luck of the draws.
_MENUS, _MENUS_ON_ROWS = 1600, 100  # How many are weighed for each figure.
_LEAST_PROFILES = 5


def course_figures(scenario: Scenario, game: Game, course: Course) -> Row:
    """The mean play is that of the rounds under the rules, and with the owners, of `game`."""
    spell = course.spells.get(game.rules, Spell())
    row: Row = {
        "cheating_from": course.cheating_from,
        "welfare_lost": course.welfare_lost,
        "mean_play_rounds": spell.rounds,
        "reached": "undecided",
    }
    if not spell.rounds:
        return row
    menus = _MENUS_ON_ROWS if pays_by_rows(scenario) else _MENUS
    most, rng = max(menus // len(game.terms), _LEAST_PROFILES), Stream.MEAN_PLAY.rng(scenario.seed)
    apart = mixed_apart(game, spell.profiles, most, rng)
    row |= {"nash_conv": float(apart.gains.sum()), "nash_conv_error": apart.error}
    if spell.rounds < _LEAST_ROUNDS:
        return row
    if apart.are_small:
        return row | {"reached": "nash"}
    is_coarse = as_played(game, spell.profiles, most, rng).are_small
    return row | {"reached": "coarse-correlated" if is_coarse else "neither"}
