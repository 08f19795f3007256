"""Find each chat's likeliest label without scoring the others to their ends."""

from collections.abc import Iterator

import numpy as np

from promptshear.models.base import Floats
from promptshear.models.local.engine.network import Network
from promptshear.models.local.engine.prefix_tree import Ints
from promptshear.models.local.scoring.scoring_plan import ScoringPlan


def best_first(network: Network, plan: ScoringPlan) -> list[Floats]:
    """As `plan.scores`, but a label that cannot win has the sum of only its first tokens."""
    # Only the prefix cache makes a further pass over the same chats cheap.
    if not plan.needs_normaliser or plan.tree.longest > network.fast_length:
        return plan.scores(network)
    values = np.zeros(len(plan.nodes))
    chats = np.repeat(np.arange(len(plan.sizes)), plan.sizes)  # Each label's.
    for unread in _groups(network, plan, chats[plan.owners]):
        nodes = np.unique([path[-1] for path in plan.paths])
        while len(nodes := np.intersect1d(nodes, plan.nodes[unread])):
            is_read = np.isin(plan.nodes[unread], nodes)
            values[unread[is_read]] = plan.read(network, unread[is_read])
            unread = unread[~is_read]
            nodes = plan.nodes[_undecided(plan, chats, values, unread)]
    return plan.totals(values)


def _groups(network: Network, plan: ScoringPlan, chats: Ints) -> Iterator[Ints]:
    """The entries of as many chats at a time as the prefix cache holds."""
    room = max(1, network.cache_for(plan.tree).size - plan.tree.longest)
    groups = np.array([path[-1] // room for path in plan.paths])[chats]
    return (np.flatnonzero(groups == group) for group in np.unique(groups))


def _undecided(plan: ScoringPlan, chats: Ints, values: Floats, unread: Ints) -> Ints:
    """The entries to read next. A sum only falls as tokens are added, so it bounds its label.

    The leader is read to its end. Labels that could beat the best whole one go a token further.
    """
    bounds, owners = np.bincount(plan.owners, values), plan.owners[unread]
    firsts = np.cumsum(plan.sizes) - plan.sizes
    whole = bounds.copy()
    whole[owners] = -np.inf
    leading, to_beat = (np.maximum.reduceat(own, firsts)[chats] for own in (bounds, whole))
    is_next = np.diff(owners, prepend=-1) > 0
    may_win = (bounds >= to_beat) & np.isfinite(to_beat)
    return unread[(bounds == leading)[owners] | (is_next & may_win[owners])]
