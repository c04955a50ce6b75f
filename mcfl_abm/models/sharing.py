"""The data-sharing game as a Mesa model."""

from mcfl_abm.errors import InputError
from mcfl_abm.game.equilibria import Equilibria
from mcfl_abm.models.base import GameModel


class SharingModel(GameModel):
    """Owners choose how much to share, from nothing up. It takes what `SplittingModel` takes."""

    _game = "sharing"

    def equilibria(self) -> Equilibria:
        raise InputError("Real amounts cannot all be listed. Use `play`, or `mcfl.run`.")
