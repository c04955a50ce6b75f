"""`mcfl audit`: the sources' claims and the rules' properties, checked."""

from pathlib import Path

import click

from mcfl_abm.cli import options
from mcfl_abm.cli.json_output import print_json


@click.command()
@click.option(
    "--mechanism",
    "mechanisms",
    multiple=True,
    metavar="NAME",
    help="Check only this rule's properties. It may be file.py:Name.",
)
@click.option("--trials", type=click.IntRange(1), default=100, show_default=True)
@click.option("--seed", type=click.IntRange(0, 2**62), default=0, show_default=True)
@click.option("--no-training", is_flag=True, help="Leave out Theorem 5.4, which needs training.")
@click.option("--out", metavar="DIR", help="[default: new, under runs/]")
@options.as_json
def audit(
    mechanisms: tuple[str, ...],
    trials: int,
    seed: int,
    no_training: bool,
    out: str | None,
    as_json: bool,
) -> None:
    """Check the paper's claims, and mechanisms' properties, on random games."""
    from mcfl_abm.cli import display
    from mcfl_abm.mechanisms import MECHANISMS
    from mcfl_abm.store.folder import fresh_folder
    from mcfl_abm.studies.audit import Audit, property_grid

    folder = Path(out) if out else fresh_folder("audit")
    with display.progress_display() as progress:
        auditor = Audit(folder, trials, seed, progress)
        claims = None if mechanisms else auditor.claims()
        properties = auditor.properties(
            mechanisms or [name for name, rule in MECHANISMS.items() if not rule.needs_rows]
        )
        growth = None if mechanisms or no_training else auditor.sync_growth()
    if as_json:
        found = {"claims": [] if claims is None else claims.to_dict("records")}
        found["properties"] = properties.to_dict("records")
        print_json({"out": str(folder), **found, "sync_growth": growth})
        return
    if claims is not None:
        held = [
            f"holds in {n} of {trials}" if n == trials else f"FAILS in {trials - n} of {trials}"
            for n in claims["held"]
        ]
        display.print_figures(claims[["claim", "mechanism", "says"]].assign(verdict=held), left=3)
        display.say()
    if growth is not None:
        display.say(
            "Theorem 5.4: synchronisations grow as identities to the power {paper}. On the digits "
            "the power is {measured:.2f} (95% interval {low:.2f} to {high:.2f}).".format(**growth)
        )
        display.say()
    grid = property_grid(properties).rename(columns=lambda name: name.replace("-", " "))
    display.print_figures(grid, left=2)
    display.say()
    display.say("Passing trials is evidence, not proof. Each failure has a counterexample.")
    display.print_path("Saved in", folder)
