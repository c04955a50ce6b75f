"""The page for a live model: its controls and its panels."""

from collections.abc import Callable
from html import escape
from typing import Any, get_args

import solara

from mcfl_abm.assembly.strategies import strategy_names
from mcfl_abm.errors import InputError
from mcfl_abm.plugins import short_name
from mcfl_abm.scenario.files import builtin_names, load_scenario
from mcfl_abm.scenario.overrides import assignment_value, flattened, parse_assignment
from mcfl_abm.scenario.parse import VALUE_KINDS, plugins_of, rules_of, to_dict
from mcfl_abm.scenario.schema import Aggregation
from mcfl_abm.ui import panels
from mcfl_abm.ui.components import download, html, table_downloads
from mcfl_abm.ui.graph import federation_svg
from mcfl_abm.ui.session import Session, State

_TYPED = {
    "owners.count": "Owners",
    "owners.max_identities": "Identity cap",
    "owners.data_cost": "Data cost",
    "owners.identity_cost": "Identity cost",
    "platform.identity_fee": "Identity fee",
    "platform.sync_cost": "Sync cost",
    "seed": "Seed",
}
_MECHANISM, _AGGREGATION, _MORE = "platform.mechanisms", "training.aggregation", "more"


@solara.component
def LivePage(source: str, overrides: dict[str, Any]) -> None:
    _, redraw = solara.use_state(State())

    def start() -> Session:
        return Session(plugins_of(load_scenario(source, overrides)), redraw)

    session = solara.use_memo(start, [])
    solara.use_effect(lambda: (session.reset(source, overrides), session.close)[1], [])
    state = session.state
    with solara.Div(classes=["mcfl-page"]):
        with solara.Div(classes=["mcfl-side"]):
            html("<h1>mcfl-abm</h1>Press Play, then switch the mechanism.")
            Controls(session, state, source, overrides)
        with solara.Div(classes=["mcfl-main"]):
            _board(session, state)


@solara.component
def Controls(session: Session, state: State, source: str, overrides: dict[str, Any]) -> None:
    """A change takes effect at once. Reset keeps every setting."""
    name, set_name = solara.use_state(source)
    typed, set_typed = solara.use_state(dict[str, str]())
    mid_run = solara.use_reactive(True)

    def restart(name: str, typed: dict[str, str]) -> None:
        set_name(name)
        set_typed(typed)
        try:
            session.reset(name, (overrides if name == source else {}) | _overrides(typed))
        except InputError as error:
            session.complain(error)

    def change(key: str, text: str) -> None:
        if key == _MECHANISM and mid_run.value and state.view and len(state.view.rounds) > 1:
            set_typed(typed | {key: text})
            session.announce(text)
        else:
            restart(name, typed | {key: text})

    known = flattened(to_dict(state.scenario), depth=1) if state.scenario else {}
    known |= {"owners.count": state.view.owner_count} if state.view else {}

    game = known.get("game", "splitting")

    def shown(key: str) -> str:
        value = known.get(key, "")
        value = value[0] if key in (_MECHANISM, _AGGREGATION) and value else value
        return typed.get(key, "varies" if isinstance(value, dict | list) else str(value))

    def select(label: str, key: str, choices: list[str]) -> None:
        _select(label, shown(key), choices, lambda text: change(key, text))

    ready = state.view is not None and not state.is_loading
    can_move = ready and state.view is not None and (state.view.status is None or state.coming)
    with solara.Div(classes=["mcfl-buttons"]):
        label, press = ("Pause", session.pause) if state.is_playing else ("Play", session.play)
        solara.Button(label, on_click=press, color="primary", disabled=not can_move)
        solara.Button("Step", on_click=session.step, disabled=not can_move or state.is_playing)
        solara.Button("Reset", on_click=lambda: restart(name, typed))
    select("Mechanism", _MECHANISM, [*rules_of(game), *known.get(_MECHANISM, ())])
    solara.Checkbox(label="Switch mid-run", value=mid_run)
    _select("Scenario", name, [source, *builtin_names()], lambda other: restart(other, {}))
    if known.get(_AGGREGATION):
        select("Aggregation", _AGGREGATION, list(get_args(Aggregation)))
    select("Value curve", "value.kind", list(VALUE_KINDS))
    select("Strategy", "owners.strategy", strategy_names(game == "sharing"))
    with solara.Div(classes=["mcfl-pairs"]):
        for key, label in _TYPED.items():
            solara.InputText(label, shown(key), lambda text, key=key: change(key, text))
    solara.InputText("More: key=value; ...", shown(_MORE), lambda text: change(_MORE, text))
    if state.view and state.why:
        names = [row["owner"] for row in state.view.now]
        solara.Select(
            "Explain owner",
            names,
            names[state.why.owner],
            lambda owner: session.pick(names.index(owner)),
        )


def _select(label: str, value: str, choices: list[str], change: Callable[[str], None]) -> None:
    by_label = {short_name(choice): choice for choice in (*choices, value)}
    solara.Select(label, list(by_label), short_name(value), lambda text: change(by_label[text]))


def _overrides(typed: dict[str, str]) -> dict[str, Any]:
    more = (text for text in typed.get(_MORE, "").split(";") if text.strip())
    given = {
        key: text for key, text in typed.items() if key != _MORE and text not in ("", "varies")
    }
    found = {key: assignment_value(key, text) for key, text in given.items()}
    return found | dict(map(parse_assignment, more))


def _board(session: Session, state: State) -> None:
    view, why = state.view, state.why
    with solara.Div(classes=["mcfl-top"]):
        if state.is_loading:
            html('<div class="mcfl-status">Setting up…</div>')
        elif view:
            html(panels.status_line(view, state.coming))
            table_downloads(session.csv)
            download("scenario.toml", session.scenario_file)
    errors = (
        [f'<div class="mcfl-error" role="alert">{escape(state.error)}</div>'] if state.error else []
    )
    html("".join(errors + [f'<div class="mcfl-warning">{escape(w)}</div>' for w in state.warnings]))
    if view is None or why is None:
        return
    html(panels.tiles(view))
    with solara.Div(classes=["mcfl-middle"]):
        html(federation_svg(view, why.owner))
        platform = panels.bill_chart(view) + panels.training_chart(view)
        html(platform + panels.reason_charts(view, why), "mcfl-four")
    html(panels.trajectory_charts(view, why.owner))
