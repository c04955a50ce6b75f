"""One module for each command. Each imports what is slow only when its command runs."""

from mcfl_abm.cli.commands import (
    advise,
    audit,
    choose,
    export,
    inspect,
    report,
    reproduce,
    run,
    scenarios,
    shares,
    sweep,
    ui,
)

COMMANDS = (
    advise.advise,
    audit.audit,
    choose.choose,
    export.export,
    inspect.inspect,
    report.report,
    reproduce.reproduce,
    run.run,
    scenarios.scenarios,
    shares.shares,
    sweep.sweep,
    ui.ui,
)
