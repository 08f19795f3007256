"""A batch that is priced, and is computed in this process when it is run."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from promptshear.errors import RunStoppedError
from promptshear.models.base import Delivery, TokenCount, Usage, Value
from promptshear.models.local.engine.capacity import raise_unless_out_of_memory
from promptshear.models.local.engine.prefix_tree import Ints, PrefixTree


@dataclass(frozen=True)
class LocalBatch:
    limit: Usage
    compute: Callable[[], Sequence[Value]]  # Starts afresh each time.
    counts: Callable[[], Sequence[TokenCount]] = list  # Each query's, once computed.
    likely_output: int = 0  # `limit` counts each reply at its longest.
    shrink: Callable[[], bool] = lambda: False  # Make the passes smaller, if they can be.
    merged: tuple[PrefixTree, Sequence[Ints]] | None = None  # Its chats, as a tree and paths in it.

    @property
    def expected(self) -> Usage:
        return self._with_output(self.likely_output)

    def run(self) -> Iterator[Delivery]:
        while (values := self._attempt()) is None:
            if not self.shrink():
                raise RunStoppedError(
                    "The model ran out of memory. Free some, or choose a smaller model or "
                    "--dtype bfloat16."
                )
        counts = dict(enumerate(self.counts()))
        usage = self._with_output(int(sum(count.output for count in counts.values())))
        yield Delivery(dict(enumerate(values)), usage, counts)

    def _attempt(self) -> Sequence[Value] | None:
        """The error is not kept, because its traceback holds the tensors that filled the memory."""
        try:
            return self.compute()
        except (MemoryError, RuntimeError) as error:
            raise_unless_out_of_memory(error)
            return None

    def _with_output(self, tokens: int) -> Usage:
        return Usage(self.limit.tokens - self.limit.output_tokens + tokens, tokens)
