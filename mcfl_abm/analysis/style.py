"""One look for each mechanism, everywhere. The colours are Okabe and Ito's and Paul Tol's."""

import zlib

_LOOKS = {  # Arms often coincide, so each also has its own marker and dashes.
    "shapley": ("#D55E00", "o", ()),
    "marginal": ("#0072B2", "s", ()),
    "equal": ("#E69F00", "^", (2, 2)),
    "proportional": ("#009E73", "D", (1, 2)),
    "classic-shapley": ("#CC79A7", "v", (4, 2)),
    "balanced-marginal": ("#56B4E9", "P", (3, 1, 1, 1)),
    "anonymous-shapley": ("#332288", "X", (5, 1)),
    "none": ("#777777", "o", ()),
    "threshold": ("#E69F00", "^", (2, 2)),
    "shaping": ("#009E73", "D", (1, 2)),
    "cost-sharing": ("#0072B2", "s", ()),
    "mshap": ("#D55E00", "v", (4, 2)),
    "fedavg": ("#777777", "o", ()),
    "egalitarian": ("#CC6677", "^", (2, 2)),
    "equity": ("#DDCC77", "v", (4, 2)),
    "corefed": ("#117733", "s", ()),
    "rank-core": ("#AA4499", "D", (1, 2)),
}
_SPARE = [("#000000", "*", (6, 2)), ("#882255", "h", (1, 1)), ("#777777", "p", (4, 1, 1, 1))]
OWNER_COLOURS = (
    *("#332288", "#88CCEE", "#117733", "#DDCC77", "#CC6677"),
    *("#AA4499", "#44AA99", "#999933", "#882255", "#777777"),
)


def look(arm: str) -> tuple[str, str, tuple[int, ...]]:
    """An arm's colour, marker and dash pattern."""
    return _LOOKS.get(arm.rpartition("/")[2]) or _SPARE[zlib.crc32(arm.encode()) % len(_SPARE)]


def colour(mechanism: str) -> str:
    """The colour that every plot gives this mechanism."""
    return look(mechanism)[0]


def short(text: object, width: int = 24) -> str:
    words = "".join(c if c.isprintable() else " " for c in str(text))
    return words if len(words) <= width else words[: width - 1] + "…"
