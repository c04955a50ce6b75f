"""Who can see whom: the graph on which owners imitate."""

from collections.abc import Sequence

import networkx as nx

from mcfl_abm.errors import SettingError, shown
from mcfl_abm.scenario.schema import Owners
from mcfl_abm.scenario.streams import Stream


def owner_network(owners: Owners, names: Sequence[str], seed: int) -> nx.Graph:
    """A graph on 0..n-1. It depends on the seed alone, so every arm gets the same one."""
    count, rng = len(names), Stream.NETWORK.rng(seed)
    if isinstance(owners.network, tuple):
        graph = nx.empty_graph(count)
        graph.add_edges_from([_index(end, names) for end in edge] for edge in owners.network)
    elif owners.network == "ring":
        graph = nx.cycle_graph(count)
    elif owners.network == "complete" or count <= max(owners.degree, 2):
        graph = nx.complete_graph(count)
    elif owners.network == "small-world":
        graph = nx.watts_strogatz_graph(count, owners.degree, owners.rewiring, seed=rng)
    else:
        graph = nx.barabasi_albert_graph(count, owners.degree // 2, seed=rng)
    graph.remove_edges_from(list(nx.selfloop_edges(graph)))
    return graph


def _index(end: int | str, names: Sequence[str]) -> int:
    if isinstance(end, int) and 1 <= end <= len(names):
        return end - 1
    if isinstance(end, str) and end in names:
        return names.index(end)
    raise SettingError(
        f"owners.network has {shown(end)}, which is no owner. "
        f"Give an owner's name, or its number from 1 to {len(names)}."
    )
