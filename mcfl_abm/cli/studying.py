"""Commands that run a study."""

from pathlib import Path
from typing import Any

import click

from mcfl_abm.cli import options


@click.command()
@click.argument(
    "name",
    type=click.Choice(["efficiency", "newsvendor", "portfolio", "isic", "corefed", "sharing"]),
)
@click.option("--out", metavar="DIR", help="[default: runs/reproduce-NAME]")
@click.option("--seeds", type=click.IntRange(1, 100_000), metavar="N")
@click.option("--data", metavar="PATH", help="For isic, FLamby's folder; for corefed, Adult.")
@options.assignments
@options.as_json
def reproduce(
    name: str,
    out: str | None,
    seeds: int | None,
    data: str | None,
    assignments: tuple[str, ...],
    as_json: bool,
) -> None:
    """Repeat an experiment of Qi and Zhu's, or of Mehta's slides."""
    from mcfl_abm.cli import display
    from mcfl_abm.studies import experiments
    from mcfl_abm.studies.experiments.request import Request

    folder = Path(out or f"runs/reproduce-{name}")
    overrides = options.overrides_of(assignments, None, None, None)
    with display.progress_display(time_left=True) as progress:
        found = experiments.reproduce(Request(name, folder, seeds, data, overrides, progress))
    if as_json:
        table = found.table.to_dict("records")
        display.print_json({"out": str(folder), "title": found.title, "table": table})
        return
    display.say(found.title)
    display.print_figures(found.table)
    display.print_path("Saved in", folder)


@click.command()
@options.scenario_options
@options.run_folder
@options.as_json
def advise(scenario: str, out: str | None, overwrite: bool, as_json: bool, **changes: Any) -> None:
    """Find the fee or cap that keeps owners honest, and what it costs."""
    from mcfl_abm.analysis import advice_text
    from mcfl_abm.cli import display
    from mcfl_abm.studies import advice

    with display.progress_display() as progress:
        overrides = options.overrides_of(**changes)
        results = advice.advise(scenario, overrides, out, overwrite=overwrite, progress=progress)
    if as_json:
        more = {"gains": results.gains.to_dict("records"), "out": str(results.path)}
        display.print_json(results.manifest["advice"] | more)
        return
    display.print_paragraphs(advice_text.sentences(results))
    for caption, table in advice_text.tables(results):
        display.say()
        display.say(caption)
        display.print_figures(table)
    display.say()
    display.print_path("Saved in", results.path)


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
    from mcfl_abm.game.mechanisms import MECHANISMS
    from mcfl_abm.store.folder import fresh_folder
    from mcfl_abm.studies.audit import Audit, property_grid

    folder = Path(out) if out else fresh_folder("audit")
    with display.progress_display() as progress:
        auditor = Audit(folder, trials, seed, progress)
        claims = None if mechanisms else auditor.claims()
        properties = auditor.properties(mechanisms or list(MECHANISMS))
        growth = None if mechanisms or no_training else auditor.sync_growth()
    if as_json:
        found = {"claims": [] if claims is None else claims.to_dict("records")}
        found["properties"] = properties.to_dict("records")
        display.print_json({"out": str(folder), **found, "sync_growth": growth})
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


COMMANDS = (advise, audit, reproduce)
