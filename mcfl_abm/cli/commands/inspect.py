"""`mcfl inspect`: how a table is read."""

from typing import Any

import click

from mcfl_abm.cli import options
from mcfl_abm.cli.json_output import print_json
from mcfl_abm.errors import counted, shown


@click.command()
@click.argument("data", metavar="FILE")
@options.owner
@options.target
@options.assignments
@options.as_json
def inspect(as_json: bool, **changes: Any) -> None:
    """Show how a table is read: owners, columns, gaps and task."""
    from mcfl_abm.cli import display
    from mcfl_abm.data.describe import describe
    from mcfl_abm.data.sources import read_source
    from mcfl_abm.scenario.files import load_scenario

    data = load_scenario({}, options.overrides_of(**changes)).data
    assert data is not None
    records = read_source(data)
    found = describe(records)
    for warning in found["warnings"]:
        display.warn(warning)
    if as_json:
        print_json(found)
        return
    classes = f", classes {shown(found['classes'], 200)}" if found["classes"] else ""
    display.say(f"{counted(found['rows'], 'row')} with a target. Task: {found['task']}{classes}.")
    display.say()
    if found["owners"]:
        display.print_table(["Owner", "Rows"], ((k, f"{n:,}") for k, n in found["owners"].items()))
    else:
        display.say("No owner column: a run divides the rows as data.partition says.")
    for sentence in records.repeats.sentences():
        display.say(sentence)
    if own := found["validation"]:
        display.say(
            f"The platform has {counted(own['rows'], 'row')} of its own in {own['source']}."
        )
    display.say()
    if not found["columns"]:
        display.say(f"Each sample has the shape {tuple(found['sample_shape'])}.")
        return
    display.print_table(
        ["Column", "Kind", "Treatment", "Gaps", "Mean"],
        (
            (
                k,
                c["kind"],
                c["treatment"],
                c["missing"],
                "" if c["mean"] is None else f"{c['mean']:g}",
            )
            for k, c in found["columns"].items()
        ),
        left=3,
    )
