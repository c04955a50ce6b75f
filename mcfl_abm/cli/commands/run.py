"""`mcfl run`: play a scenario and print the comparison."""

from typing import TYPE_CHECKING, Any

import click

from mcfl_abm.cli import options

if TYPE_CHECKING:
    from mcfl_abm.store.results import Results


@click.command()
@options.scenario_options
@options.run_folder
@options.as_json
def run(scenario: str, out: str | None, overwrite: bool, as_json: bool, **changes: Any) -> int:
    """Play each mechanism to rest, train, and compare.

    SCENARIO is a built-in name (see `mcfl scenarios`) or a TOML file; the default is digits.
    """
    from mcfl_abm.cli import display

    with display.progress_display() as progress:
        from mcfl_abm import api

        overrides = options.overrides_of(**changes)
        results = api.run(scenario, overrides, out, overwrite=overwrite, progress=progress)
    if as_json:
        display.print_json(
            {"out": str(results.path), "summary": results.summary.to_dict("records")}
        )
    else:
        _print_run(results)
    return int((results.summary["sync_flag"] == "diverged").any())


def _print_run(results: "Results") -> None:
    from mcfl_abm.analysis.findings import comparison, findings, standalone_remark
    from mcfl_abm.cli import display

    display.say()
    display.print_frame(comparison(results))
    display.say()
    display.print_paragraphs(findings(results))
    display.say()
    if remark := standalone_remark(results):
        display.say(remark)
    display.print_path("Saved in", results.path)
