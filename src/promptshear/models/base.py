"""What every back end offers: answers to batches of queries, and what they cost."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from promptshear.prompts.template import Span

Floats = NDArray[np.floating]
Precision = Literal["float32", "bfloat16"]


class Message(NamedTuple):
    role: str
    spans: tuple[Span, ...]
    extra: str = ""  # Its other fields, such as tool calls, as a JSON object.

    @property
    def text(self) -> str:
        return "".join(span.text for span in self.spans)

    def as_json(self, text: str | None = None) -> dict[str, Any]:
        content = self.text if text is None else text
        return {"role": self.role, "content": content, **json.loads(self.extra or "{}")}


Chat = tuple[Message, ...]


@dataclass(frozen=True)
class ScoreLabels:
    """Answered by one log-probability per label, up to a constant that all share.

    The back end puts a space before a label where one belongs, and ends every label with a
    terminator if one begins another. `words` are single tokens; their scores follow the labels'.
    """

    labels: tuple[str, ...]
    words: tuple[str, ...] = ()


@dataclass(frozen=True)
class ReadFeatures(ScoreLabels):
    """Answered by a logit for each label's first telling token, and then by two hidden states.

    One is at the answer's place, and one is the mean from the row's first token to the end. Each
    is averaged over the upper half of the layers, with every token's state scaled to unit RMS.
    """


@dataclass(frozen=True)
class BestLabel(ScoreLabels):
    """As `ScoreLabels`, but only the top score is sure to be exact. The others stay below it."""


@dataclass(frozen=True)
class LikelyWords:
    """Answered by the likeliest whole words at the label's position, one to a line, best first."""

    count: int


Signal = Literal["mask", "gradient-norm", "input-x-gradient", "attention-first", "attention-all"]


@dataclass(frozen=True)
class Attribute:
    """Answered by one number per character of the chat's template spans: what it contributes.

    `examples` are that chat filled with rows. The quantity explained is the sum, over examples
    and labels, of score times weight. A token's number is spread evenly over its characters, so
    that any unit of text can be summed. A model that turns out to give no gradients answers with
    no numbers.
    """

    examples: tuple[Chat, ...]
    labels: tuple[str, ...]
    weights: tuple[tuple[float, ...], ...]
    signal: Signal


@dataclass(frozen=True)
class Complete:
    """Answered by a `Reply`, cut before the first stop string."""

    max_tokens: int
    stop: tuple[str, ...] = ()
    temperature: float = 0.0
    top_k: int | None = None
    seed: int = 0
    prefill: str = ""  # Starts the reply where the back end can; the reply's text then includes it.


@dataclass(frozen=True)
class CompleteLabel(Complete):
    """As `Complete`. Where the back end can, the reply also has `scores` for these labels."""

    labels: tuple[str, ...] = ()


@dataclass(frozen=True)
class ScoreText:
    """Answered by one number: the mean log-probability of the tokens of `text` and its ending."""

    text: str
    ending: str = ""  # By default, what ends a label.


@dataclass(frozen=True)
class MeanState:
    """Answered by the examples' mean last-token state after one layer, or after each in turn."""

    examples: tuple[Chat, ...]
    layer: int | None = None


@dataclass(frozen=True)
class Classify:
    """Answered by one number: this class's logit less the best other's. Names or numbers serve."""

    label: str


@dataclass(frozen=True)
class BertScore:
    """Answered by one number: BERTScore's F1 against `other`, not rescaled."""

    other: str
    layer: int | None = None  # By default, the last.


@dataclass(frozen=True)
class Perplexity:
    """Answered by one number: the text's mean negative log-probability per token."""


Question = (
    ScoreLabels
    | LikelyWords
    | Attribute
    | Complete
    | ScoreText
    | MeanState
    | Classify
    | BertScore
    | Perplexity
)


class Query(NamedTuple):
    chat: Chat
    question: Question


class Reply(NamedTuple):
    text: str
    finished: bool = True  # False when the token limit cut it off.
    # How near each label came to being the reply, and then the likeliest other token, as
    # log-probabilities up to a constant. They are read from the steps that decoding took anyway.
    # A local model adds one more: the least by which any token of the reply beat the runner-up.
    scores: tuple[float, ...] | None = None


class Refusal(Reply):
    """In place of any answer that a server will not give to this one query. Its text says why."""


Value = Floats | Reply


@dataclass(frozen=True)
class Usage:
    """What was spent. Locally `tokens` counts prefix-tree nodes; on a server, billed tokens."""

    tokens: int = 0
    output_tokens: int = 0  # Part of `tokens`.
    cached_tokens: int = 0  # Part of `tokens`.
    calls: int = 0
    usd: float = 0.0
    missing_labels: int = 0  # Answers in which a label was absent from the server's top list.
    cut_thoughts: int = 0  # Replies that were cut off while reasoning, and so asked for again.
    overrun: int = 0  # The longest reply that went past its token limit. It does not add up.
    unplanned_tokens: int = 0  # Part of `tokens`: spent on asking again, or past a token limit.
    unplanned_usd: float = 0.0

    def __add__(self, other: Usage) -> Usage:
        sums = {name: value + getattr(other, name) for name, value in vars(self).items()}
        return Usage(**sums | {"overrun": max(self.overrun, other.overrun)})


class TokenCount(NamedTuple):
    input: float
    output: float


class Delivery(NamedTuple):
    """Answers that are stored together, by their place in the batch, and what they cost."""

    values: dict[int, Value]
    usage: Usage
    counts: Mapping[int, TokenCount] = {}  # What each query would take by itself, if known.


class Batch(Protocol):
    """A batch that is planned and priced, but not yet paid for."""

    @property
    def limit(self) -> Usage:
        """The most that running it can cost."""

    @property
    def expected(self) -> Usage:
        """What running it will probably cost."""

    def run(self) -> Iterator[Delivery]:
        """A local batch delivers once, and a server's as replies arrive.

        A server's leaves out the answers that would cost more than `limit`. Prepare those again.
        """


@dataclass(frozen=True)
class ModelInfo:
    name: str
    identity: str  # Everything that can change an answer: revision, endpoint, precision, options.
    precision: str
    length_unit: Literal["tokens", "words"]
    questions: frozenset[type] = field(default_factory=frozenset)  # The kinds it can answer.
    chat: bool = False
    masked: bool = False
    takes_system: bool = False  # Known to accept a system message.
    billed: bool = False  # Every token is paid for in full, shared prefixes and final test too.
    exact_scores: bool = True  # Every label gets its true probability, so a fitted bias is sound.
    context: int | None = None
    width: int = 0  # Of a hidden state.
    tokens_per_minute: int | None = None  # From the model's size, not a clock: it must reproduce.
    tools: Sequence[dict[str, Any]] = ()  # A local model's. A server's are request options.
    fast_length: int | None = None  # Longer inputs take the plain path.
    shares_stems: bool = False  # The plain path reads a long shared prefix once.

    @property
    def allows_readout(self) -> bool:
        return self.exact_scores and ScoreLabels in self.questions

    @property
    def shares_prefixes(self) -> bool:
        """False where every row pays for the whole prompt."""
        return not (self.billed or self.masked) and (self.fast_length != 0 or self.shares_stems)


class Model(Protocol):
    @property
    def info(self) -> ModelInfo: ...

    def split(self, text: str) -> list[str]:
        """Cut text into tokens (words, without a tokenizer) that join back into it."""

    def length(self, text: str) -> int:
        """Count text in `info.length_unit`."""

    def is_plain(self, text: str) -> bool:
        """Whether text holds none of the model's special tokens."""

    def release(self) -> None:
        """Free what can be loaded again."""

    def prepare(self, queries: Sequence[Query]) -> Batch:
        """Plan queries of one kind of question. Raises `ContextOverflowError` rather than cut."""
