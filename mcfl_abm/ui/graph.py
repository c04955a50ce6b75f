"""The federation as a networkx graph. Places follow from owners' numbers, so they hold still."""

import cmath
import math
from collections.abc import Sequence
from html import escape

import networkx as nx
import numpy as np

from mcfl_abm.analysis.style import OWNER_COLOURS, colour, short
from mcfl_abm.errors import counted
from mcfl_abm.ui.svg import card, picture
from mcfl_abm.ui.view import View

_WIDTH, _HEIGHT = 460, 400
_CLUSTERS_UP_TO = 12  # Owners. More get a spoke each.
_IN_A_CLUSTER, _ON_A_SPOKE = 60, 12
_MOST_TIES = 400
_GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))


def federation_graph(view: View) -> nx.Graph:
    """Nodes have a complex `place`. An identity node may stand for several `identities`."""
    count, largest = view.owner_count, max(row["size"] for row in view.now)
    graph = nx.Graph()
    graph.add_node("platform", place=0j, radius=31, samples=0)
    for owner, row in enumerate(view.now):
        way = cmath.rect(1, 2 * math.pi * owner / count - math.pi / 2 * (count > 2))
        is_cluster = count <= _CLUSTERS_UP_TO
        home = way * (66 if is_cluster else 100)
        graph.add_node(owner, place=home, radius=min(7, 260 / count), samples=row["size"])
        graph.add_edge("platform", owner)
        shown = min(len(row["split"]), _IN_A_CLUSTER if is_cluster else _ON_A_SPOKE)
        room = min(44, 125 * math.sin(math.pi / max(count, 2))) if is_cluster else 0
        for k, bundle in enumerate(np.array_split(row["split"], shown) if shown else ()):
            if is_cluster:
                swirl = cmath.rect(math.sqrt((k + 0.5) / shown), k * _GOLDEN_ANGLE)
                place, widest = way * 132 + 0.86 * room * swirl * (shown > 1), 0.62 * room
            else:
                place = way * (116 + 76 * (k + 0.5) / max(shown, 4))
                widest = min(9, 340 / count)
            radius = widest * math.sqrt(bundle.sum() / largest)
            traits = {"samples": int(bundle.sum()), "identities": len(bundle)}
            graph.add_node((owner, k), place=place, radius=max(radius, 1.7), **traits)
            graph.add_edge(owner, (owner, k))
    if len(view.ties) <= _MOST_TIES:
        graph.add_edges_from(view.ties, is_tie=True)
    return graph


def federation_svg(view: View, picked: int | None = None) -> str:
    graph, now, state = federation_graph(view), view.now, view.rounds[-1]
    centre = complex(_WIDTH, _HEIGHT) / 2
    at = {node: centre + place for node, place in graph.nodes(data="place")}

    def disc(node: object, tip: str, extra: str = "") -> str:
        return (
            f'<circle cx="{at[node].real:.1f}" cy="{at[node].imag:.1f}" '
            f'r="{graph.nodes[node]["radius"]:.1f}" {extra}><title>{escape(tip)}</title></circle>'
        )

    parts = [
        f'<path d="M{at[a].real:.1f} {at[a].imag:.1f}L{at[b].real:.1f} {at[b].imag:.1f}" '
        f'stroke="{"#999" if is_tie else "#ddd"}" stroke-width=".7"/>'
        for a, b, is_tie in graph.edges(data="is_tie")
    ]
    parts.append(disc("platform", "The platform", f'fill="{colour(state["mechanism"])}"'))
    parts.append(
        _label(centre, ["platform"], 'fill="#fff" font-weight="bold" class="mcfl-platform"')
    )
    is_bundled = False
    for owner, row in enumerate(now):
        ink, many = OWNER_COLOURS[owner % 10], counted(row["identities"], "identity", "identities")
        outline = f'fill="#fff" stroke="{"#000" if owner == picked else ink}" stroke-width="2"'
        parts.append(disc(owner, f"{row['owner']}: {many}", f'class="mcfl-owner" {outline}'))
        parts.append(f'<g class="mcfl-burst" fill="{ink}" style="--turn: {owner / len(now):.2f}">')
        for node in (n for n in graph[owner] if isinstance(n, tuple)):
            traits = graph.nodes[node]
            is_bundled |= traits["identities"] > 1
            tip = f"{row['owner']}: {counted(traits['samples'], 'sample')}"
            parts.append(disc(node, tip, 'class="mcfl-identity"'))
        parts.append("</g>")
        if len(now) <= _CLUSTERS_UP_TO:
            way = (at[owner] - centre) / abs(at[owner] - centre)
            place = centre + complex(way.real * 200, way.imag * 188)
            if abs(way.real) > 0.8 and len(now) <= 8:  # No room beside it, so go above or below.
                place = centre + way * 140 + 56j * (1 if way.imag > -0.01 else -1)
            brief = many if len(now) <= 8 else f"\u00d7 {row['identities']:,}"
            parts.append(
                _label(place, [short(row["owner"], 11), brief if row["provided"] else "gives none"])
            )
        elif owner == picked:
            parts.append(_label(complex(46, 16), [short(row["owner"], 14), many]))
    title = "Rings are owners, dots identities, sized by samples"
    if is_bundled:
        title = "Rings are owners; a dot stands for several identities"
    return card(title, picture(title, _WIDTH, _HEIGHT, parts), "mcfl-graph")


def _label(place: complex, lines: Sequence[str], extra: str = "") -> str:
    top = place.imag + 4 - 6 * (len(lines) - 1)
    return "".join(
        f'<text x="{place.real:.0f}" y="{top + 12 * k:.0f}" font-size="11" {extra}>'
        f"{escape(line)}</text>"
        for k, line in enumerate(lines)
    )
