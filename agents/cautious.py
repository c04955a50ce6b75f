"""A strategy of one's own; models/own-rules.toml names it."""


def cautious(situation, rng):
    """Respond best, but only for a gain of at least 5%."""
    best = situation.best()
    return best.action if best.regret >= 0.05 * abs(best.utility) else situation.current
