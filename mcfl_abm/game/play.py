"""Best responses in turn, without agents or logs, for studies that play a game many times."""

from mcfl_abm.game.protocol import Game, Snapshot
from mcfl_abm.types import Status


def respond_in_turn(game: Game, max_rounds: int) -> Snapshot:
    """Where a model of best responders in sequential order would end."""
    now, seen = Snapshot(game, game.start()), set()
    while not (now.is_equilibrium or now.profile in seen or now.round >= max_rounds):
        seen.add(profile := now.profile)
        for owner in range(len(profile)):
            response = game.choices(owner, profile).response(profile[owner])
            profile = profile.with_move(owner, response.move)
        now = Snapshot(game, profile, now.round + 1)
    unsettled: Status = "cycle" if now.profile in seen else "max_rounds"
    now.status = "equilibrium" if now.is_equilibrium else unsettled
    return now
