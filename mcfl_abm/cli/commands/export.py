"""`mcfl export`: a saved run's tables as CSV."""

from pathlib import Path

import click

from mcfl_abm.cli import options
from mcfl_abm.cli.json_output import print_json


@click.command()
@click.argument("folder", metavar="RUN")
@options.as_json
def export(folder: str, as_json: bool) -> None:
    """Write the tables as CSV, into RUN/csv."""
    from mcfl_abm.analysis import to_csv
    from mcfl_abm.cli import display
    from mcfl_abm.store.folder import writing_to
    from mcfl_abm.store.results import load
    from mcfl_abm.store.tables import CHOICE_SCHEMAS, SCHEMAS

    with display.progress_display():
        results, out = load(folder), Path(folder, "csv")
    with writing_to(out):
        out.mkdir(exist_ok=True)
    tables = {"sweep": [*SCHEMAS, "runs"], "choice": [*CHOICE_SCHEMAS], "run": [*SCHEMAS]}
    for name in tables[results.manifest["kind"]]:
        to_csv(getattr(results, name), out / f"{name}.csv")
    if as_json:
        print_json({"out": str(out)})
    else:
        display.print_path("Saved in", out)
