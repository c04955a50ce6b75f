"""`mcfl ui`: the visualizer."""

from typing import Any

import click

from mcfl_abm.cli import options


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
