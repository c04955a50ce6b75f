"""`mcfl scenarios`: the built-in scenarios."""

import click

from mcfl_abm.cli import options
from mcfl_abm.cli.json_output import print_json


@click.command()
@click.argument("name", required=False)
@options.as_json
def scenarios(name: str | None, as_json: bool) -> None:
    """List the built-in scenarios, or print one to edit."""
    import tomllib

    from mcfl_abm.cli import display
    from mcfl_abm.scenario.files import builtin_names, builtin_text

    if name is None:
        titles = {name: builtin_text(name).splitlines()[0].lstrip("# ") for name in builtin_names()}
        if as_json:
            print_json(titles)
        else:
            display.print_paragraphs(titles.items())
    elif as_json:
        print_json(tomllib.loads(builtin_text(name)))
    else:
        click.echo(builtin_text(name), nl=False)
