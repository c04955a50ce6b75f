"""Options that several commands share."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import wraps
from typing import Any, TypeVar

import click

from mcfl_abm.cli.json_output import only_json

F = TypeVar("F", bound=Callable[..., Any])

assignments = click.option(
    "--set", "assignments", multiple=True, metavar="KEY=VALUE", help="Change a scenario key."
)
owner = click.option("--owner", metavar="COLUMN", help="The column that says who holds a row.")
target = click.option("--target", metavar="COLUMN", help="The column to predict.")


def as_json(command: Callable[..., Any]) -> Callable[..., Any]:
    """--json. With it, the command must give its answer to `json_output.print_json`."""

    @click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
    @wraps(command)
    def guarded(**arguments: Any) -> Any:
        with only_json() if arguments["as_json"] else nullcontext():
            return command(**arguments)

    return guarded


def changes(command: F) -> F:
    """--set, and --data with its columns."""
    data = click.option("--data", metavar="FILE", help="Use your own table, or a folder of them.")
    return assignments(data(owner(target(command))))


def scenario_options(command: F) -> F:
    """SCENARIO, and the changes to it."""
    return click.argument("scenario", default="digits")(changes(command))


def workers(command: F) -> F:
    """--jobs and --scheduler."""
    jobs = click.option(
        "--jobs", type=int, metavar="N", help="Worker processes.  [default: every core]"
    )
    scheduler = click.option(
        "--scheduler", metavar="ADDRESS", help="Use a Dask cluster instead of this machine."
    )
    return jobs(scheduler(command))


def overrides_of(
    assignments: Sequence[str], data: str | None, owner: str | None, target: str | None
) -> dict[str, Any]:
    from mcfl_abm.scenario.overrides import parse_assignment

    columns = {"data.source": data, "data.owner": owner, "data.target": target}
    given = {key: value for key, value in columns.items() if value is not None}
    return given | dict(map(parse_assignment, assignments))


def run_folder(command: F) -> F:
    """--out and --overwrite."""
    out = click.option("--out", metavar="DIR", help="Where to save.  [default: new, under runs/]")
    overwrite = click.option("--overwrite", is_flag=True, help="Replace the run that --out holds.")
    return out(overwrite(command))
