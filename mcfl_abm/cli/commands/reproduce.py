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
        print_json({"out": str(folder), "title": found.title, "table": table})
        return
    display.say(found.title)
    display.print_figures(found.table)
    display.print_path("Saved in", folder)
