"""What a run found: the contents of `result.json`."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from promptshear.config.settings import Answer, Settings
from promptshear.data.columns import Columns
from promptshear.data.file_style import FileStyle
from promptshear.errors import UsageError
from promptshear.models.server.settings import Dialect
from promptshear.prompts.program_texts import Texts
from promptshear.prompts.prompt_file import PromptFile
from promptshear.prompts.template import Part, Prompt
from promptshear.results.coverage import Coverage
from promptshear.results.lessons import AddedRule, FailureGroup
from promptshear.tasks.base import Layout
from promptshear.tasks.classification.readout import Readout
from promptshear.tasks.generation.decoding import Decoding
from promptshear.tasks.generation.program import ProgramLayout

FORMAT = 2  # Of the run folder.
Verdict = Literal["better", "no worse", "inconclusive", "worse", "unchanged"]
Choice = Literal["start", "best", "tuned"]
DefaultMetric = Literal["number", "json", "exact", "f1", "contains", "set"]


class Measured(BaseModel):
    score: float
    interval: tuple[float, float]  # 95%.
    rows: int
    groups: int | None = None  # How many of the rows are independent, if not all.


class Comparison(BaseModel):
    """Against the start, on the same test rows."""

    difference: float
    interval: tuple[float, float]
    verdict: Verdict
    rows_needed: int | None = None  # For a verdict, when it is inconclusive.
    classes_lost: dict[str, float] = {}  # Each class whose recall fell, and by how much.
    collapsed: list[str] = []  # Those of them that are now almost never found.

    def __str__(self) -> str:
        if self.verdict == "no worse":
            return f"no worse within {max(0.0, -100 * self.interval[0]):.1f} points"
        if self.rows_needed:
            return f"inconclusive: too few test rows; about {self.rows_needed:,} would settle it"
        return self.verdict


class Point(BaseModel):
    """A prompt, and its score on the rows that chose it (so an optimistic one)."""

    prompt: Texts  # In the user's own syntax and kind of file; a dict for a program's named texts.
    length: int
    validation: float | None
    parts: list[Part]  # The prompt with its frozen text and demonstrations marked.

    @property
    def template(self) -> Prompt:
        return Prompt(tuple(self.parts))


class CallTokens(BaseModel):
    """The mean over the test rows, as the model or its server counted."""

    input: float
    output: float


class Cutoff(BaseModel):
    """The test rows whose answer has at least this probability."""

    probability: float
    answered: float  # Their share of the test rows.
    accuracy: float


class Entry(Point):
    test: Measured
    tokens: CallTokens | None = None
    unreadable: int = 0  # Test rows whose reply stated no answer.
    change: Comparison | None = None
    demonstrations: list[int] = []  # Rows of DATA, numbered as in its file, that it quotes.
    readout: Readout | None = None
    cutoffs: list[Cutoff] = []  # With a readout.


class Milestone(BaseModel):
    """The search's best so far, scored on the rows that the search had used by then."""

    tokens: int
    calls: int = 0
    seconds: float
    score: float
    length: int


class Ancestor(BaseModel):
    edit: str
    length: int


class Spent(BaseModel):
    tokens: int = 0
    candidates: int = 0
    seconds: float = 0.0
    workers: int = 1
    calls: int = 0
    usd: float | None = None
    missing_labels: int = 0


class ModelRecord(BaseModel):
    name: str
    identity: str
    search_precision: str
    final_precision: str
    length_unit: str
    chat: bool
    masked: bool
    dialect: Dialect | None = None  # What a server returns, and so how labels were scored.


class TaskRecord(BaseModel):
    inputs: tuple[str, ...]
    label: str | None
    classes: tuple[str, ...]
    label_words: tuple[str, ...]
    user_template: list[Part] | None  # Set when the prompt is a system prompt.
    prompt_files: tuple[PromptFile, ...] = ()  # The user's own; first, the one under search.
    reply_tokens: int | None = None  # The longest reply, where a class is read from the reply.
    decoding: Decoding | None = None  # Set in generation.
    default_metric: DefaultMetric | None = None  # Never a file: only settings may name code.
    several_right: bool = False  # A reference may be a list, of which any answer is right.
    label_set: tuple[str, ...] = ()  # The labels, where a row has a set of them.
    around_context: tuple[str, ...] = ()  # What a log's varying system messages start and end with.
    prompt_style: FileStyle = FileStyle()
    program_start: list[Part] = []  # Set where the target is the user's own function.
    from_log: bool = False  # The system prompt came from the rows, and is text, not a template.

    @property
    def answer(self) -> Answer:
        return "reply" if self.reply_tokens or self.decoding else "ranked"

    @property
    def columns(self) -> Columns:
        return Columns(self.inputs, self.label)

    @property
    def layout(self) -> Layout:
        if self.program_start:
            return ProgramLayout(start=Prompt(tuple(self.program_start)))
        user = None if self.user_template is None else Prompt(tuple(self.user_template))
        return Layout(user, self.prompt_files)


class Split(BaseModel):
    search: int = 0
    demonstrations: int = 0  # Quoted by the starting prompt, and so never scored.
    validation: int = 0
    separate_validation: bool = False
    test: int = 0
    test_duplicates: int = (
        0  # Left out: they copy a row of DATA or of the prompt, or share its group.
    )
    too_long: int = 0  # Left out: they overflow the model's context, or dwarf the other rows.
    refused: int = 0  # Left out: the server would not answer them.

    def __str__(self) -> str:
        counts = {
            "to search on": self.search,
            "quoted in the prompt": self.demonstrations,
            "to select on": self.validation * self.separate_validation,
            "held out to test": self.test,
            "left out of the test as repeats of DATA or the prompt": self.test_duplicates,
            "left out as too long": self.too_long,
            "refused by the server or program": self.refused,
        }
        return "Rows: " + ", ".join(f"{n:,} {use}" for use, n in counts.items() if n) + "."


class CallCost(BaseModel):
    """USD per 1,000 calls."""

    uncached: float
    cached: float


class EarlierResult(BaseModel):
    budget: str
    best: Entry
    tuned: Entry | None


class Result(BaseModel):
    format: int = FORMAT
    version: str  # Of the promptshear that wrote it.
    answer: Answer  # How `start` and `best` were read. `tuned` is always read by its readout.
    recommended: Choice
    proven: bool  # False where the recommended change is cheaper, but the test could not tell more.
    reason: str  # For the recommendation, in a sentence or two.
    metric: str
    start: Entry
    best: Entry
    tuned: Entry | None
    majority: float | None  # The test score of always answering DATA's commonest answer.
    removed: list[str]
    added: list[str]  # Without new demonstrations, which `best.demonstrations` lists.
    rules: list[AddedRule] = []  # Those of `best` that the rewriter proposed.
    failures: FailureGroup | None = None
    front: list[Point]
    history: list[Milestone]
    lineage: list[Ancestor]
    spent: Spent
    budget: str
    split: Split
    model: ModelRecord
    task: TaskRecord
    settings: Settings
    sources: dict[str, str]  # The file behind each of data, validation and test.
    cost_per_thousand_calls: dict[str, CallCost] | None
    notes: list[str]
    earlier: list[EarlierResult]  # What each earlier budget had found.
    coverage: Coverage | None = None  # Of a run of `shrink`.
    folder: Path = Field(default=Path(), exclude=True)

    @property
    def entries(self) -> dict[Choice, Entry]:
        named: dict[Choice, Entry] = {"start": self.start, "best": self.best}
        return named | {"tuned": self.tuned} if self.tuned else named

    def entry(self, use: Choice | None = None) -> Entry:
        """By default, the recommended one."""
        if (entry := self.entries.get(use or self.recommended)) is None:
            raise UsageError(f"This run has no {use!r} result. Use 'best' or 'start'.")
        return entry

    def _repr_html_(self) -> str:
        from promptshear.results.notebook import summary_html  # It imports this module.

        return summary_html(self)


class WrittenInput(BaseModel):
    """By a model, for `shrink`. Its row holds the original prompt's reply."""

    row: dict[str, str]
    passage: str | None  # That it was written to test. None for those of the held-out check.


class TestOutcomes(BaseModel):
    """Row by row, under each of start, best and tuned. Kept in the store, not in `result.json`."""

    rows: list[dict[str, str]]
    outputs: dict[str, list[str | None]]
    values: dict[str, list[float]]
    replies: dict[str, list[str]] = {}  # As the model gave them, where a class was read from them.
    written: list[WrittenInput] = []


class Estimate(BaseModel):
    """The most that a run will spend, as far as its budget says."""

    budget: str
    calls: int | None  # Prompts scored on one row.
    tokens: int | None
    usd: float | None
    minutes: float | None
    start: str
    length: int
    split: Split


class Evaluation(Measured):
    metric: str
    model: str
    precision: str
    readout: bool  # Whether a fitted readout was applied.
    answer: Answer
    predictions: list[str | None]
    scores: list[float | None]  # Each row's own. None where the server refused the row.
    probabilities: list[dict[str, float] | None] | None
    notes: list[str]
