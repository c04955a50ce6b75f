"""What Solara serves. `server.py` says in the environment what to show."""

import json
import os
from collections.abc import Callable

import solara

from mcfl_abm.ui.components import STYLE, SessionPage
from mcfl_abm.ui.live import LiveSession
from mcfl_abm.ui.replay import ReplaySession
from mcfl_abm.ui.server import LAUNCH_VARIABLE
from mcfl_abm.ui.session import Screen, Session
from mcfl_abm.ui.settings import Settings


@solara.component
def Layout(children: list[solara.Element]) -> None:
    solara.Div(children=children)


@solara.component
def Page() -> None:
    solara.Title("mcfl-abm")
    solara.Style(STYLE)
    SessionPage(_new_session)


def _new_session(query: str, publish: Callable[[Screen], None]) -> Session:
    launch = json.loads(os.environ[LAUNCH_VARIABLE])
    if launch["is_replay"]:
        return ReplaySession(launch["source"], query, publish)
    return LiveSession(Settings(launch["source"], launch["overrides"]), query, publish)
