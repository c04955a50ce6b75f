"""The page for a saved run, or one run of a sweep. It only reads tables."""

from html import escape
from typing import Any

import solara

from mcfl_abm.analysis.export import to_csv
from mcfl_abm.analysis.formatting import words
from mcfl_abm.store.results import Results, load
from mcfl_abm.ui import panels
from mcfl_abm.ui.components import html, table_downloads
from mcfl_abm.ui.graph import federation_svg
from mcfl_abm.ui.view import View

_UNTRAINED = "-"  # Only the start and the end of play are trained on.


@solara.component
def ReplayPage(folder: str) -> None:
    index = solara.use_memo(lambda: load(folder, columns=[]), [])
    keys = [*index.swept, "seed"] if index.is_sweep else []
    choice, choose = solara.use_state({key: index.runs[key].tolist()[0] for key in keys})
    results = solara.use_memo(lambda: load(folder, where=choice), [choice])
    last_round = int(max(results.summary["rounds"], default=0))
    wanted, set_round = solara.use_state(10**9)
    now = min(wanted, last_round)
    metrics = {words(metric): metric for metric in panels.TRAJECTORIES}
    metric, set_metric = solara.use_state("Utility")

    with solara.Div(classes=["mcfl-page"]):
        with solara.Div(classes=["mcfl-side"]):
            html(f"<h1>mcfl-abm</h1>Replay of {escape(index.path.resolve().name)}")
            if last_round:
                solara.SliderInt("Round", now, 0, last_round, on_value=set_round, thumb_label=True)
            solara.Select("Trajectory", list(metrics), metric, set_metric)
            for key in keys:
                levels: dict[str, Any] = {str(v): v for v in index.runs[key].unique().tolist()}
                solara.Select(
                    key,
                    list(levels),
                    str(choice[key]),
                    lambda text, key=key, levels=levels: choose(choice | {key: levels[text]}),
                )
            table_downloads(lambda table: to_csv(getattr(results, table)).encode("utf-8-sig"))
        with solara.Div(classes=["mcfl-main"]):
            html(_side_by_side(results, now, metrics[metric]), "mcfl-arms")


def _side_by_side(results: Results, last_round: int, metric: str) -> str:
    views = [View.of_saved(results, arm, last_round) for arm in results.summary["arm"]]
    return (
        "".join(
            f'<div class="mcfl-arm">{panels.status_line(view)}{panels.tiles(view, _UNTRAINED)}'
            f"{federation_svg(view)}{panels.trajectory_chart(view, metric)}"
            f"{panels.training_chart(view, _UNTRAINED) if view.status else ''}</div>"
            for view in views
        )
        or '<div class="mcfl-warning">This run failed, or has not been done yet.</div>'
    )
