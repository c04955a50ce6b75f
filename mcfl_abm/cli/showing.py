"""Commands that show a live model, or a saved run or sweep."""

from pathlib import Path
from typing import Any

import click

from mcfl_abm.cli import options


@click.command()
@click.argument("folder", metavar="RUN")
@options.as_json
def report(folder: str, as_json: bool) -> None:
    """Write RUN/report.html, one page that works offline."""
    from mcfl_abm import analysis
    from mcfl_abm.cli import display

    with display.progress_display():
        path = analysis.report(folder)
    if as_json:
        display.print_json({"report": str(path)})
    else:
        display.print_path("Saved", path)


@click.command()
@click.argument("folder", metavar="RUN")
@options.as_json
def export(folder: str, as_json: bool) -> None:
    """Write the tables as CSV, into RUN/csv."""
    from mcfl_abm.analysis import to_csv
    from mcfl_abm.cli import display
    from mcfl_abm.store.folder import writing_to
    from mcfl_abm.store.results import load
    from mcfl_abm.store.tables import SCHEMAS

    with display.progress_display():
        results, out = load(folder), Path(folder, "csv")
    with writing_to(out):
        out.mkdir(exist_ok=True)
    for name in [*SCHEMAS, "runs"] if results.is_sweep else SCHEMAS:
        to_csv(getattr(results, name), out / f"{name}.csv")
    if as_json:
        display.print_json({"out": str(out)})
    else:
        display.print_path("Saved in", out)


@click.command()
@options.scenario_options
@click.option("--port", type=click.IntRange(0, 65535), default=8765, show_default=True)
@click.option("--no-browser", is_flag=True, help="Only print the address.")
def ui(scenario: str, port: int, no_browser: bool, **changes: Any) -> None:
    """Watch the owners play, or replay a saved run.

    SCENARIO is a built-in name, a TOML file, or the folder of a run or a sweep.
    """
    from mcfl_abm.ui.server import serve

    def announce(address: str) -> None:
        click.echo(f"Serving at {address} until Ctrl-C.")

    serve(scenario, options.overrides_of(**changes), port, not no_browser, announce)


COMMANDS = (ui, report, export)
