"""`mcfl reproduce`: the sources' experiments."""

from pathlib import Path

import click

from mcfl_abm.cli import options
from mcfl_abm.cli.json_output import print_json


@click.command()
@click.argument(
    "name",
    type=click.Choice(["efficiency", "newsvendor", "portfolio", "isic", "corefed", "sharing"]),
)
@click.option("--out", metavar="DIR", help="[default: runs/reproduce-NAME]")
@click.option("--seeds", type=click.IntRange(1, 100_000), metavar="N")
@click.option(
    "--data",
    metavar="PATH",
    multiple=True,
    help="For isic, FLamby's folder. For corefed, any of Adult, MNIST and CIFAR-10, one each time.",
)
@options.assignments
@options.as_json
def reproduce(
    name: str,
    out: str | None,
    seeds: int | None,
    data: tuple[str, ...],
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
        tables = {"table": found.table, **found.more_tables}
        records = {name: table.to_dict("records") for name, table in tables.items()}
        print_json({"out": str(folder), "title": found.title, **records})
        return
    display.say(found.title)
    for table in found.more_tables.values():
        display.print_figures(table, left=2)
        display.say()
    display.print_figures(found.table)
    display.print_path("Saved in", folder)
