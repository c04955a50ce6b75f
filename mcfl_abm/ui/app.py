"""What Solara serves. `server.py` says in the environment what to show."""

import json
import os

import solara

from mcfl_abm.ui.components import STYLE
from mcfl_abm.ui.live import LivePage
from mcfl_abm.ui.replay import ReplayPage
from mcfl_abm.ui.server import LAUNCH_VARIABLE


@solara.component
def Layout(children: list[solara.Element]) -> None:
    solara.Div(children=children)


@solara.component
def Page() -> None:
    launch = json.loads(os.environ[LAUNCH_VARIABLE])
    solara.Title("mcfl-abm")
    solara.Style(STYLE)
    if launch["is_replay"]:
        ReplayPage(launch["source"])
    else:
        LivePage(launch["source"], launch["overrides"])
