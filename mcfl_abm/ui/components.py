"""Solara pieces that the live page, the replay and plain SolaraViz pages share."""

from collections.abc import Callable
from functools import partial
from importlib.resources import files
from typing import Any

import solara
from mesa.visualization.utils import update_counter

from mcfl_abm.ui.view import View

STYLE = (files(__package__) / "page.css").read_text(encoding="utf-8")
TABLES = ("summary", "rounds", "owners", "training")


def html(markup: str, css: str = "") -> Any:
    return solara.HTML(tag="div", unsafe_innerHTML=markup, classes=[css] if css else [])


def download(name: str, content: Callable[[], bytes]) -> None:
    with solara.FileDownload(content, filename=name):
        solara.Button(name, text=True, small=True, classes=["mcfl-download"])


def table_downloads(csv: Callable[[str], bytes]) -> None:
    for table in TABLES:
        download(f"{table}.csv", partial(csv, table))


@solara.component
def OfModel(model: Any, draw: Callable[[View], str]) -> None:
    update_counter.get()  # Mesa raises it after each step.
    solara.Style(STYLE)
    html(draw(View.of_model(model)))
