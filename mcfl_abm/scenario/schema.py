"""Every scenario key, with its default. A type's title is what an error says is allowed."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from mcfl_abm.game.curves import (
    Fraction,
    Guarantee,
    Log,
    NonNegative,
    Positive,
    Power,
    Saturating,
    Table,
)

FORMAT = 1
MAX_OWNERS = 10_000

Count = Annotated[int, Meta(ge=1, le=10**12, title="a whole number, 1 or more")]
Seed = Annotated[int, Meta(ge=0, le=2**63 - 1, title="a whole number, 0 or more")]
Text = Annotated[str, Meta(min_length=1, title="text in quotes")]
Texts = Annotated[tuple[str, ...], Meta(title="a list of texts in quotes")]
Sizes = Annotated[
    tuple[Count, ...],
    Meta(
        min_length=1,
        max_length=MAX_OWNERS,
        title=f"a list of 1 to {MAX_OWNERS:,} whole numbers, each 1 or more",
    ),
]
PerOwner = Annotated[
    NonNegative | tuple[NonNegative, ...], Meta(title="a number, 0 or more, or one per owner")
]


class Data(Struct, frozen=True):
    source: Text = "digits"
    owner: Text | None = None
    target: Text | None = None
    task: Literal["auto", "classification", "regression"] = "auto"
    test_fraction: Fraction = 0.2
    split_by: Literal["random", "label"] = "random"

    # Among whom a table with no owner column is divided.
    partition: Literal["iid", "dirichlet"] = "iid"
    concentration: Positive = 0.5
    proportions: (
        Annotated[
            tuple[Positive, ...],
            Meta(min_length=1, max_length=MAX_OWNERS, title="a list of numbers above 0"),
        ]
        | None
    ) = None

    # What settles an ambiguous table.
    sheet: Text | None = None
    header: Texts = ()
    decimal: Literal["auto", ".", ","] = "auto"
    date_order: Literal["auto", "day-first", "month-first"] = "auto"
    missing: Texts = ()
    categories: Texts = ()
    numbers: Texts = ()
    ignore: Texts = ()


class Owners(Struct, frozen=True):
    sizes: Sizes | None = None
    data_cost: PerOwner = 0.0
    identity_cost: PerOwner = 0.0
    max_identities: Annotated[
        Count | Literal["all"], Meta(title='a whole number, 1 or more, or "all"')
    ] = 10
    strategy: Annotated[str | tuple[str, ...], Meta(title="one name, or one per owner")] = "best"


class Platform(Struct, frozen=True):
    mechanisms: Annotated[
        tuple[str, ...], Meta(min_length=1, title='a list of names, such as ["shapley", "equal"]')
    ] = ("shapley", "marginal", "equal", "proportional")
    identity_fee: NonNegative = 0.0
    sync_cost: NonNegative = 0.0


class Measured(Struct, frozen=True, tag_field="kind", tag="measured"):
    """price * the gain in test score, as a saturating curve fitted to real training"""

    price: Positive = 1.0
    subsets: Annotated[int, Meta(ge=4, le=100, title="a whole number from 4 to 100")] = 12
    repeats: Annotated[int, Meta(ge=2, le=100, title="a whole number from 2 to 100")] = 5


class Training(Struct, frozen=True):
    steps: Annotated[int, Meta(ge=1, le=10**6, title="a whole number from 1 to 1,000,000")] = 55
    syncs: (
        Annotated[
            Count | Literal["measured", "theory"],
            Meta(title='"measured", "theory" or a whole number, 1 or more'),
        ]
        | None
    ) = None
    local_steps: Count | None = None
    tolerance: Positive = 0.1
    theory_constant: Positive = 1.0
    model: Literal["auto", "linear", "logistic", "mlp"] = "auto"
    hidden: Annotated[
        tuple[Annotated[int, Meta(ge=1, le=4096)], ...],
        Meta(min_length=1, max_length=8, title="a list of 1 to 8 layer widths, each 1 to 4,096"),
    ] = (32,)
    algorithm: Literal["fedavg", "local-descent"] = "fedavg"
    learning_rate: Annotated[
        Positive | Literal["auto"], Meta(title='a number above 0, or "auto"')
    ] = "auto"
    output: Literal["last", "mean"] = "last"
    precision: Literal["float32", "float64"] = "float32"
    threads: Annotated[int, Meta(ge=1, le=1024, title="a whole number from 1 to 1,024")] = 1


ValueKind = Power | Log | Guarantee | Table | Saturating | Measured


class Scenario(Struct, frozen=True):
    format: Literal[1] = 1
    game: Literal["splitting"] = "splitting"
    seed: Seed = 0
    max_rounds: Count = 50
    data: Data | None = None
    owners: Owners = Owners()
    platform: Platform = Platform()
    value: ValueKind = Power()
    training: Training = Training()
