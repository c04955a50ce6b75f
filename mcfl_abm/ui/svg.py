"""Small line charts as inline SVG, which redraws ten times as fast as matplotlib."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

from matplotlib.ticker import MaxNLocator

from mcfl_abm.analysis.formatting import figure

_WIDTH, _HEIGHT = 230, 150
_LEFT, _RIGHT, _TOP, _BOTTOM = 44, 216, 8, 120
_MOST_DOTS = 40

Point = tuple[float, float]


@dataclass(frozen=True)
class Line:
    name: str
    colour: str
    points: Sequence[Point]
    is_faint: bool = False


def card(title: str, body: str, css: str = "") -> str:
    """`body` is HTML; the title is text."""
    heading = f'<h4 title="{escape(title)}">{escape(title)}</h4>'
    return f'<div class="mcfl-card {css}">{heading}{body}</div>'


def note(title: str, text: str) -> str:
    return card(title, f'<p class="mcfl-note">{escape(text)}</p>')


def chart(title: str, x_label: str, lines: Sequence[Line], marked: Point | None = None) -> str:
    drawn = [[p for p in line.points if p[1] is not None and math.isfinite(p[1])] for line in lines]
    everything = [point for points in drawn for point in points] + ([marked] if marked else [])
    if not everything:
        return note(title, "Nothing to show.")
    xs, ys = zip(*everything, strict=True)
    left, right = min(xs), max(*xs, min(xs) + 1)
    x_ticks = [tick for tick in _ticks(left, right, whole=True) if left <= tick <= right]
    low, high = min(0, *ys), max(0, *ys)
    y_ticks = _ticks(low, high if high > low else 1, whole=all(y == round(y) for y in ys))

    def x_of(x: float) -> float:
        return round(_LEFT + (x - left) / (right - left) * (_RIGHT - _LEFT), 1)

    def y_of(y: float) -> float:
        return round(_BOTTOM - (y - y_ticks[0]) / (y_ticks[-1] - y_ticks[0]) * (_BOTTOM - _TOP), 1)

    parts = [
        f'<path d="M{_LEFT} {y_of(y)}H{_RIGHT}" stroke="#e6e6e6"/>'
        f'<text x="{_LEFT - 6}" y="{y_of(y) + 4}" text-anchor="end">{_brief(y)}</text>'
        for y in y_ticks
    ]
    parts += [f'<text x="{x_of(x)}" y="{_BOTTOM + 14}">{_brief(x)}</text>' for x in x_ticks]
    parts.append(f'<text x="{(_LEFT + _RIGHT) / 2}" y="{_HEIGHT - 3}">{escape(x_label)}</text>')
    for line, points in sorted(
        zip(lines, drawn, strict=True), key=lambda pair: not pair[0].is_faint
    ):
        places = [(x_of(x), y_of(y)) for x, y in points]
        has_dots = len(places) == 1 or len(places) * len(lines) <= 3 * _MOST_DOTS
        dots = "".join(f'<circle cx="{x}" cy="{y}" r="2.2"/>' for x, y in places if has_dots)
        parts.append(
            f'<g fill="{line.colour}" opacity="{0.55 if line.is_faint else 1}">'
            f"<title>{escape(line.name)}</title>{dots}"
            f'<polyline points="{" ".join(f"{x},{y}" for x, y in places)}" fill="none" '
            f'stroke="{line.colour}" stroke-width="{1.1 if line.is_faint else 2.2}"/></g>'
        )
    if marked:
        parts.append(
            f'<circle class="mcfl-choice" cx="{x_of(marked[0])}" cy="{y_of(marked[1])}" r="6" '
            f'fill="none" stroke="#000" stroke-width="1.6"><title>{figure(marked[0])}: '
            f"{figure(marked[1])}</title></circle>"
        )
    return card(title, picture(title, _WIDTH, _HEIGHT, parts))


def picture(title: str, width: int, height: int, parts: Sequence[str]) -> str:
    return (
        f'<svg viewBox="0 0 {width} {height}" role="img" aria-label="{escape(title)}" '
        f'font-size="10.5" text-anchor="middle" fill="#444">{"".join(parts)}</svg>'
    )


def _ticks(low: float, high: float, whole: bool) -> list[float]:
    locator = MaxNLocator(4, steps=[1, 2, 5, 10], integer=whole)
    return [float(tick) for tick in locator.tick_values(low, high)]


def _brief(number: float) -> str:
    for unit, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(number) >= unit:
            return f"{number / unit:.3g}{suffix}"
    return f"{number + 0.0:.3g}"
