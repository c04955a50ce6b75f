"""`mcfl report`: a saved run as one HTML page."""

import click

from mcfl_abm.cli import options
from mcfl_abm.cli.json_output import print_json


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
        print_json({"report": str(path)})
    else:
        display.print_path("Saved", path)
