"""Which offers to merge come about."""

from mcfl_abm.game.moves import Move, Profile
from mcfl_abm.game.terms import Terms


def merged_pairs(profile: Profile, terms: tuple[Terms, ...]) -> list[tuple[int, int]]:
    """(proposer, partner) for each pair that registers as one identity.

    Offers are taken in the owners' order. A partner accepts if it is still free and is otherwise
    honest: it cannot lose, as it is promised what it would have had.
    """
    pairs: list[tuple[int, int]] = []
    taken: set[int] = set()

    def is_free(owner: int) -> bool:
        return owner not in taken and _without_offer(profile[owner]) == terms[owner].honest

    for owner, move in enumerate(profile):
        if move.partner is not None and is_free(owner) and is_free(move.partner):
            pairs.append((owner, move.partner))
            taken.update(pairs[-1])
    return pairs


def as_played(profile: Profile, pairs: list[tuple[int, int]]) -> Profile:
    """The profile with both members of each pair naming each other, and failed offers dropped."""
    partners = {a: b for pair in pairs for a, b in (pair, pair[::-1])}
    return Profile(move._replace(partner=partners.get(k)) for k, move in enumerate(profile))


def _without_offer(move: Move) -> Move:
    return move._replace(partner=None)
