"""Count what became of a rewriter's replies, and say when to stop asking."""

from collections import Counter

from promptshear.models.base import Reply
from promptshear.prompts.units import shorten

_USABLE = ("new", "repeated")
_NEARLY_ALL = 0.95


class ReplyLog:
    def __init__(self, recent: int = 30, patience: int = 100) -> None:
        """A rewriter is judged by its `recent` replies, and may go `patience` with nothing new."""
        self._recent, self._patience = recent, patience
        self._fates: list[str] = []
        self._last_bad = ""

    def __len__(self) -> int:
        return len(self._fates)

    def add(self, fate: str, reply: Reply) -> None:
        """`fate` is "new", "repeated" or the reply's flaw."""
        self._fates.append(fate)
        if fate not in _USABLE:
            self._last_bad = reply.text

    def count(self, fate: str) -> int:
        return self._fates.count(fate)

    @property
    def is_failing(self) -> bool:
        bad = sum(fate not in _USABLE for fate in self._fates[-self._recent :])
        return len(self) >= self._recent and bad >= _NEARLY_ALL * self._recent

    @property
    def is_spent(self) -> bool:
        stale = len(self) >= self._patience and "new" not in self._fates[-self._patience :]
        return stale or self.is_failing

    def summary(self) -> str:
        counts = Counter(self._fates)
        new, repeated = counts.pop("new", 0), counts.pop("repeated", 0)
        flaws = ", ".join(f"{count:,} {flaw}" for flaw, count in counts.most_common())
        text = (
            f"Of the rewriter's {len(self):,} replies, {new:,} were new, {repeated:,} "
            f"repeated and {counts.total():,} skipped{f' ({flaws})' if flaws else ''}."
        )
        if self.is_failing and self._fates[-1] != "proposing no edit":
            return (
                f"{text} Rewriting stopped because nearly all were unusable, such as "
                f"{shorten(self._last_bad, 120)!r}. Name a larger chat model with --rewriter."
            )
        return text + " Rewriting stopped because it brought nothing new." * self.is_spent
