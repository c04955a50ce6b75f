"""`report`: one HTML page that needs no network."""

import base64
import io
import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any

import pandas as pd
import tomli_w

from mcfl_abm.analysis import advice_text, findings, plots, statistics
from mcfl_abm.analysis.formatting import cell, words
from mcfl_abm.analysis.style import colour
from mcfl_abm.errors import counted
from mcfl_abm.store.folder import durable, writing_to
from mcfl_abm.store.results import Results, load

_MOST_ROWS = 200


@dataclass
class Content:
    headline: str
    remarks: list[tuple[str, str]] = field(default_factory=list)  # An arm, or nothing, and text.
    advice: list[tuple[str, str]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    plots: list[tuple[str, Callable[..., Any]]] = field(default_factory=list)
    tables: list[tuple[str, pd.DataFrame]] = field(default_factory=list)


def report(results: Results | str | os.PathLike[str]) -> Path:
    """Write report.html into the folder of a run or a sweep, and return its path."""
    import jinja2

    results = results if isinstance(results, Results) else load(results)
    content = _of_sweep(results) if results.is_sweep else _of_run(results)
    if not results.fairness.empty:
        content.plots.insert(0, ("Loss by owner and rule", partial(plots.plot_fairness, results)))
        rivals = statistics.rival_certificates(results).groupby(["arm", "rival"], sort=False)
        means = rivals[["certificate", "margin"]].mean().reset_index()
        content.tables.insert(1, ("Each rule's model against the others'", means))
    manifest = results.manifest
    template = (files(__package__) / "report.html.jinja").read_text(encoding="utf-8")
    page = (
        jinja2.Environment(autoescape=True)
        .from_string(template)
        .render(
            name=results.path.resolve().name,
            content=content,
            plots=[(caption, _image(draw)) for caption, draw in content.plots],
            tables=[(caption, _cells(table), len(table)) for caption, table in content.tables],
            most_rows=_MOST_ROWS,
            colour=colour,
            is_sweep=results.is_sweep,
            settings=tomli_w.dumps(manifest["sweep" if results.is_sweep else "scenario"]),
            inputs=manifest["inputs"],
            versions=manifest["versions"],
        )
    )
    path = results.path / "report.html"
    with writing_to(path), durable(path) as file:
        file.write(page.encode(errors="replace"))
    return path


def _of_run(results: Results) -> Content:
    content = Content(findings.headline(results), findings.findings(results))
    if remark := findings.standalone_remark(results):
        content.remarks.append(("", remark))
    content.warnings = list(results.manifest["warnings"])
    busiest = results.summary["arm"].iloc[int(results.summary["rounds"].argmax())]
    content.plots = [
        ("Identities per owner", partial(plots.plot_identities, results)),
        ("Efficiency against the cost of synchronising", partial(plots.plot_efficiency, results)),
        ("Payout by size", partial(plots.plot_payout_by_size, results)),
        ("Utility by round", partial(plots.plot_trajectories, results, "utility", busiest)),
    ]
    if results.is_sharing:
        content.plots[:3] = [
            (
                f"Samples shared under {arm}",
                partial(plots.plot_trajectories, results, "provided", arm),
            )
            for arm in results.summary["arm"]
        ]
    elif results.summary["mechanism"].nunique() == 1 < results.summary["aggregation"].nunique():
        content.plots = []  # The game is the same in every arm.
    if not results.training.empty:
        content.plots.append(("Training loss", partial(plots.plot_training, results)))
    gains = statistics.splitting_gain(results)[["arm", "owner", "gain_alone", "gain_at_rest"]]
    final = statistics.final_owners(results)
    shown = ["arm", "owner", "size", "provided", "identities", "payout", "utility"]
    owners = (
        final[[*shown, "standalone_value", "certificate"]]
        .merge(gains, how="left")
        .dropna(axis=1, how="all")
    )
    content.tables = [
        ("The mechanisms compared", findings.comparison(results).reset_index(names="")),
        (
            "Welfare lost, and inequality of payouts",
            statistics.welfare_loss(results).merge(statistics.inequality(results)),
        ),
        ("Each owner when play has ended", owners),
    ]
    if "advice" in results.manifest:
        content.advice = advice_text.sentences(results)
        content.tables[1:1] = advice_text.tables(results)
    return content


def _of_sweep(results: Results) -> Content:
    runs, summary = results.runs, results.summary
    unfinished = runs[runs["state"] != "done"].drop(columns="warnings")
    content = Content(findings.headline(results))
    if len(unfinished):
        content.warnings.append(f"{len(unfinished):,} of {len(runs):,} runs failed or are missing.")
        content.tables.append(("Runs that failed or are missing", unfinished))
    if summary.empty:
        return content
    for text, count in runs["warnings"].str.split("\n").explode().value_counts().head(8).items():
        content.warnings += [f"In {counted(count, 'run')}: {text}"] if text else []

    content.remarks = findings.sweep_findings(results)
    bands = ", with 95% intervals over seeds" * (summary["seed"].nunique() > 1)
    for key in results.swept:
        for metric in ("samples" if results.is_sharing else "identities", "net_welfare"):
            caption = f"{words(metric)} against {key}{bands}"
            content.plots.append((caption, partial(plots.plot_sweep, results, key, metric)))
    if len(results.swept) >= 2:
        content.plots.append(
            (
                "Phase diagram",
                partial(plots.plot_phase, results, results.swept[0], results.swept[1]),
            )
        )
    if not results.is_sharing:
        content.plots.append(
            ("Efficiency, mean of all runs", partial(plots.plot_efficiency, results))
        )
    metrics = [
        "identities",
        "samples",
        "paid",
        "n_sync",
        "test_accuracy",
        "net_welfare",
        "core_certificate",
    ]
    means = summary.groupby([*results.swept, "arm"], sort=False)[metrics].mean()
    first = summary["arm"].iloc[0]
    content.tables += [
        (f"Net welfare against {first}, with 95% paired intervals", statistics.compare(results)),
        ("Rounds to rest", statistics.rounds_to_rest(results)),
        ("Sensitivity of net welfare", statistics.sensitivity(results)),
        ("Means over seeds", means.dropna(axis=1, how="all").reset_index()),
    ]
    content.tables = [(caption, table) for caption, table in content.tables if len(table)]
    return content


def _image(draw: Callable[..., Any]) -> str:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure, svg = Figure(figsize=(6.4, 3.6), layout="constrained"), io.BytesIO()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "mcfl"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # The browser sets the text, in its own fonts.
        draw(ax=figure.subplots())
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return base64.b64encode(svg.getvalue()).decode()


def _cells(table: pd.DataFrame) -> list[list[str]]:
    rows = table.head(_MOST_ROWS).astype(object).to_numpy().tolist()
    return [[str(header) for header in table], *([*map(cell, r)] for r in rows)]
