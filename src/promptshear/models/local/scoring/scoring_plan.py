"""Plan which logits a batch of label questions reads, and add them up."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from promptshear.models.base import Chat, Floats, ScoreLabels
from promptshear.models.local.encoding import Encoder
from promptshear.models.local.engine.network import Network
from promptshear.models.local.engine.prefix_tree import Ints, PrefixTree, lay_side_by_side, merge
from promptshear.models.local.scoring.label_tokens import LabelTokenizer


@dataclass(frozen=True)
class ScoringPlan:
    """Entry `i` adds the log-probability of `targets[i]` at `nodes[i]` to score `owners[i]`."""

    tree: PrefixTree
    nodes: Ints
    targets: Ints
    owners: Ints
    sizes: list[int]  # How many scores each chat has.
    paths: list[Ints]  # The nodes of each chat's own tokens.
    # When every score of a chat is read at one node, the softmax's normaliser cancels.
    needs_normaliser: bool
    # A masked model reads a chat again for each length of label: those nodes, and the chat's path.
    copies: Sequence[tuple[Ints, Ints]] = ()

    def scores(self, network: Network) -> list[Floats]:
        return self.totals(self._read(network, self.tree, self.nodes, self.targets))

    def read(self, network: Network, entries: Ints) -> Floats:
        """The values of some entries, for which only the paths to their nodes are computed."""
        tree, kept = self.tree.leading_to(self.nodes[entries])
        nodes = np.searchsorted(kept, self.nodes[entries])
        return self._read(network, tree, nodes, self.targets[entries])

    def totals(self, entries: Floats) -> list[Floats]:
        totals = np.bincount(self.owners, entries, sum(self.sizes)).astype(np.float32)
        return np.split(totals, np.cumsum(self.sizes)[:-1])

    def _read(self, network: Network, tree: PrefixTree, nodes: Ints, targets: Ints) -> Floats:
        order = np.argsort(nodes, kind="stable")
        nodes, targets = nodes[order], targets[order]
        columns = None
        if not self.needs_normaliser:
            columns = np.flatnonzero(np.bincount(targets))
            targets = np.searchsorted(columns, targets)
        entries = np.empty(len(nodes))
        for reads, logits in network.logits(tree, np.unique(nodes), columns):
            if self.needs_normaliser:
                logits = logits.log_softmax(-1)
            first, stop = np.searchsorted(nodes, [reads[0], reads[-1] + 1])
            own = first + np.flatnonzero(np.isin(nodes[first:stop], reads))
            picked = logits[np.searchsorted(reads, nodes[own]), targets[own]]
            entries[order[own]] = picked.cpu().numpy()
        return entries


def plan_scoring(
    encoder: Encoder,
    label_tokenizer: LabelTokenizer,
    chats: Sequence[Chat],
    questions: Sequence[ScoreLabels],
) -> ScoringPlan:
    contexts = encoder.encode(chats)
    sizes = [len(question.labels) + len(question.words) for question in questions]
    firsts = np.cumsum(sizes) - sizes
    if encoder.masked:
        return _plan_masked(encoder, label_tokenizer, contexts, questions, sizes, firsts)
    spellings = [label_tokenizer.after(*pair) for pair in zip(contexts, questions, strict=True)]
    sequences = [
        encoder.started(np.append(context[: len(context) - spelling.retracted], spelling.lead))
        for context, spelling in zip(contexts, spellings, strict=True)
    ]
    tree, paths, tails = merge(sequences, [spelling.tail for spelling in spellings])
    nodes = [
        np.where(spelling.sources < 0, path[-1], tail + spelling.sources)
        for spelling, path, tail in zip(spellings, paths, tails, strict=True)
    ]
    return ScoringPlan(
        tree,
        np.concatenate(nodes),
        np.concatenate([spelling.targets for spelling in spellings]),
        np.concatenate([s.owners + first for s, first in zip(spellings, firsts, strict=True)]),
        sizes,
        paths,
        needs_normaliser=any(len(spelling.tail) for spelling in spellings),
    )


def _plan_masked(
    encoder: Encoder,
    label_tokenizer: LabelTokenizer,
    contexts: list[Ints],
    questions: Sequence[ScoreLabels],
    sizes: list[int],
    firsts: Ints,
) -> ScoringPlan:
    """Labels of one length share a sequence, which has a mask for each of their tokens."""
    mask = encoder.tokenizer.mask_token_id
    sequences, places, targets, owners = [], [], [], []
    origins: list[tuple[int, range]] = []  # Each sequence's chat, and its added masks.
    several = False
    for chat, (context, question) in enumerate(zip(contexts, questions, strict=True)):
        place = int(np.flatnonzero(context == mask)[0])
        spelling = label_tokenizer.at_mask(context[:place], question)
        lengths = np.bincount(spelling.owners)[spelling.owners]
        several |= bool(lengths.max() > 1)
        for length in np.unique(lengths):
            own = lengths == length
            origins.append((chat, range(place + 1, place + length)))
            sequences.append(np.insert(context, place, [mask] * (length - 1)))
            places.append(place + np.arange(own.sum()) % length)
            targets.append(spelling.targets[own])
            owners.append(spelling.owners[own] + firsts[chat])
    # Sequences of one length are attended to together.
    order = np.argsort([len(sequence) for sequence in sequences], kind="stable")
    tree, sorted_paths = lay_side_by_side([sequences[i] for i in order])
    paths = [sorted_paths[rank] for rank in np.argsort(order)]
    by_chat: list[list[Ints]] = [[] for _ in contexts]
    for path, (chat, added) in zip(paths, origins, strict=True):
        by_chat[chat].append(np.delete(path, added) if added else path)
    return ScoringPlan(
        tree,
        np.concatenate([path[place] for path, place in zip(paths, places, strict=True)]),
        np.concatenate(targets),
        np.concatenate(owners),
        sizes,
        [own[0] for own in by_chat],
        needs_normaliser=several,
        copies=[(copy, own[0]) for own in by_chat for copy in own[1:]],
    )
