"""A simulation of `shrink`: a scripted model plays the target, the rewriter and the judge.

python -m benchmarks.shrink_simulation

It shows what the procedure does under noise of a known kind, and nothing about a real model. Each
call errs independently of the others. The model is driven in this process, and every distinct
request counts as a call, as it would on a server. Probing a server adds a few more.
"""

import json
import random
import re
import statistics
from collections import Counter
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from promptshear.models.base import Complete, ModelInfo, Reply
from promptshear.prepare.shrinking import MOST_TEST_ROWS
from promptshear.prompts.template import Part, Prompt
from promptshear.prompts.units import word_count
from promptshear.search.method import MethodSettings
from promptshear.search.problem import Problem
from promptshear.search.requests import Allowance, CheckBudget, Choose
from promptshear.search.shrink.method import Shrink
from promptshear.tasks.base import Layout
from promptshear.tasks.generation.decoding import Decoding
from promptshear.tasks.generation.metrics.same import Same
from promptshear.tasks.generation.task import Generation

# Every made-up topic ends in "ox", and every team in "ix".
_STEMS = ["".join(letters) for letters in product("bdfgklmnprstvz", "aeiou", "bdgklmnr", "aeu")]
_TOPIC, _TEAM = re.compile(r"\b[a-z]{4}ox\b"), re.compile(r"\b[a-z]{4}ix\b")
_WORDINGS = {
    "marked": ["If a customer asks about {topic}, send them to the {team} team."],
    "unmarked": ["Point customers with {topic} questions to the {team} team."],
    "padded": [
        "If a customer happens to bring up {topic}, please make sure that you send them to the "
        "{team} team, as those colleagues know the subject really well."
    ],
    "close pair": [
        "If a customer asks about {topic}, send them to the {team} team.",
        "Remember, if a customer asks about {topic}, you send them to the {team} team.",
    ],
    "distant pair": [
        "Point customers with {topic} questions to the {team} team.",
        "Matters of {topic} belong with our {team} colleagues.",
    ],
    "often obeyed unasked": ["Point customers with {topic} questions to the {team} team."],
    "ignored": ["If a customer asks about {topic}, send them to the {team} team."],
    "vital": ["Keep {topic} details private by sending them to the {team} team."],
}
_KINDS = [*_WORDINGS, "marked", "unmarked", "padded"]
_FILLER = [
    ["Our whole company", "A good assistant", "Everybody on the floor", "The best kind of help"],
    ["takes real pride in", "is built on", "cares deeply about", "comes back again to"],
    ["warm conversations", "honest effort", "patient listening", "steady curiosity"],
    ["with the people we serve", "from morning to night", "in things large and small"],
    ["and we are glad of it.", "as you will soon see.", "which makes the work a joy."],
]
_QUESTIONS = [
    "Can you help me with {} for order {}?",
    "I have a question on {}, my reference is {}.",
    "What should I do about {}? Ticket {}.",
]
_SORTING_LABELS = {"general", "specific", "filler", "rule", "vague", "concrete"}
_ORDINARY = ["my delivery", "the weather", "a receipt", "opening hours", "my basket"]
_REPLIES = ["I will pass this to {}.", "Let me hand you over to {}.", "This is one for {}, sorry!"]


class Noise(NamedTuple):
    slips: float = 0.05  # Replies that take a wrong action.
    junk: float = 0.1  # Of the rewriter's replies.
    off_topic: float = 0.2  # Of its inputs. As many of its replies as are junk are so throughout.
    lossy: float = 0.2  # Of its shorter wordings.
    misjudged: float = 0.1  # Of the judge's verdicts.


class Rule(NamedTuple):
    topic: str
    team: str
    kind: str


@lru_cache(maxsize=64)
def stated(prompt: str) -> dict[str, str]:
    """The team for each topic, where one sentence names both."""
    found = ((_TOPIC.search(s), _TEAM.search(s)) for s in re.split(r"[.\n]", prompt))
    return {topic[0]: team[0] for topic, team in found if topic and team}


class World:
    """A prompt of about `words` words, a log that never exercises a third of its rules, a model."""

    def __init__(self, seed: int, words: int, noise: Noise = Noise()) -> None:  # noqa: B008
        rng = self.rng = random.Random(seed)
        self.noise, self.is_json, self.rules = noise, bool(seed % 2), {}
        stems, sections = rng.sample(_STEMS, len(_STEMS)), []
        while word_count("\n\n".join(sections)) < words:
            items = []
            for _ in range(4):
                stem, kind = stems.pop(), _KINDS[(seed + len(self.rules)) % len(_KINDS)]
                rule = Rule(f"{stem}ox", f"{rng.choice(_STEMS)}ix", kind)
                self.rules[rule.topic] = rule
                items += [text.format(**rule._asdict()) for text in _WORDINGS[kind]]
            filler = " ".join(" ".join(map(rng.choice, _FILLER)) for _ in range(3))
            listed = "\n".join(f"- {item}" for item in rng.sample(items, len(items)))
            sections.append(f"## Area {len(sections) + 1}\n\n{filler}\n\n{listed}")
        self.prompt = "\n\n".join(sections)
        logged = [topic for place, topic in enumerate(self.rules) if place % 3]
        self.log = [{"text": self._question(rng.choice(logged + _ORDINARY))} for _ in range(100)]

    def lost(self, prompt: str) -> list[Rule]:
        return [rule for rule in self.rules.values() if stated(prompt).get(rule.topic) != rule.team]

    def answer(self, messages: list[dict[str, str]]) -> str:
        first, last = messages[0], messages[-1]["content"]
        if shown := [own["content"] for own in messages if own["content"] in _SORTING_LABELS]:
            return self._verdict(f"Labels: {shown[0]} {shown[1]}\nSentence: {last}")
        if first["role"] == "system" and not last.startswith("<first>"):
            return self._reply(first["content"], last)
        if last.startswith(("An assistant ", "Shorten ")):
            if self._happens(self.noise.junk):
                return self.rng.choice(["", "Sure! Here you are:", "1. ???\n2. n/a", last])
            return self._shortened(last) if last.startswith("Shorten ") else self._inputs(last)
        return self._verdict(last)

    def _reply(self, prompt: str, message: str) -> str:
        rule, team = self.rules.get("".join(_TOPIC.findall(message)[:1])), "the front desk"
        if rule and rule.kind == "often obeyed unasked" and random.Random(message).random() < 0.3:
            team = rule.team
        if rule and rule.kind != "ignored":
            team = stated(prompt).get(rule.topic, team)
        if self._happens(self.noise.slips):
            team = self.rng.choice(["the front desk", f"{self.rng.choice(_STEMS)}ix"])
        text = self.rng.choice(_REPLIES).format(team)
        return json.dumps({"team": team.split()[-1], "reply": text}) if self.is_json else text

    def _inputs(self, request: str) -> str:
        topics = _TOPIC.findall(request.rpartition("Instruction:")[2])
        if self._happens(self.noise.junk):
            topics = []
        on_topic = (topics and not self._happens(self.noise.off_topic) for _ in range(4))
        about = [topics[-1] if is_on else self.rng.choice(_ORDINARY) for is_on in on_topic]
        return "\n".join(f"{n}. {self._question(topic)}" for n, topic in enumerate(about, 1))

    def _shortened(self, request: str) -> str:
        text = request.rpartition("\n\n")[2]
        topic, team = ("".join(own.findall(text)[:1]) for own in (_TOPIC, _TEAM))
        team = "right" if self._happens(self.noise.lossy) else team
        return f"If a customer brings up {topic}, send them to the {team} team."

    def _verdict(self, request: str) -> str:
        tags = dict(re.findall(r"<(\w+)>(.*?)</\1>", request, re.DOTALL))
        labels = ("yes", "no")
        if sorting := re.match(r"Labels: (\w+) (\w+)\n", request):
            labels, truth = sorting.groups(), not _TOPIC.search(request.rpartition("Sentence:")[2])
        elif "reply" in tags:
            truth = _TEAM.findall(tags["instruction"])[-1:] in (
                [],
                _TEAM.findall(tags["reply"])[:1],
            )
        elif "instruction" in tags:
            truth = any(topic in tags["message"] for topic in _TOPIC.findall(tags["instruction"]))
        elif "message" in tags:
            truth = _TEAM.findall(tags["first"]) == _TEAM.findall(tags["second"])
        else:
            is_whole = stated(tags.get("first", "")) == stated(tags.get("second", ""))
            truth = is_whole != ("leave out" in request)
        return labels[truth == self._happens(self.noise.misjudged)]

    def _question(self, topic: str) -> str:
        code = "".join(self.rng.choices("ABCDEFGH", k=5))
        return self.rng.choice(_QUESTIONS).format(topic, code)

    def _happens(self, chance: float) -> bool:
        return self.rng.random() < chance


class _Server:
    info = ModelInfo("scripted", "", "", "words", frozenset({Complete}), chat=True, billed=True)
    length = staticmethod(word_count)


class Run(NamedTuple):
    world: World
    method: Shrink
    holds: bool
    calls: int

    @property
    def best(self) -> str:
        return self.method.proof.prompt.text

    @property
    def removed(self) -> float:
        return 1 - word_count(self.best) / word_count(self.world.prompt)


def simulate(world: World) -> Run:
    layout = Layout(Prompt((Part("text", "slot"),)))
    task = Generation(("text",), None, "same", Same(), Decoding(max_tokens=64), layout)
    start = Prompt.of([Part(world.prompt)])
    problem = Problem(start, task, world.log[:80], range(80), ("text",), _Server())
    method, known = Shrink(problem, MethodSettings(), random.Random(0)), {}

    def call(key, messages):
        if key not in known:
            known[key] = world.answer(messages)
        return known[key]

    def answer(request):
        if isinstance(request, CheckBudget):
            return Allowance(float("inf"), float("inf"))
        if isinstance(request, Choose):
            chats = [tuple(request.turns(text, takes_system=True)) for text in request.messages]
            said = [call(own, [{"role": r, "content": t} for r, t in own]) for own in chats]
            return [{label: float(label == own) for label in request.labels} for own in said]
        return [Reply(call(hash(q), [own.as_json() for own in q.chat])) for q in request.queries]

    def drive(steps):
        try:
            request = next(steps)
            while True:
                request = steps.send(answer(request))
        except StopIteration as end:
            return end.value

    drive(method.search())
    held = drive(method.hold_out(world.log[-MOST_TEST_ROWS:], MOST_TEST_ROWS))
    return Run(world, method, held.holds, len(known))


def report(name: str, runs: list[Run]) -> None:
    calls = [run.calls for run in runs]
    lost = [rule.kind for run in runs for rule in run.world.lost(run.best)]
    statuses = Counter(own.status for run in runs for own in run.method.proof.findings)
    print(
        f"{name}: {len(lost)} of {sum(len(run.world.rules) for run in runs):,} rules lost "
        f"{lost or ''}; {statistics.mean(run.removed for run in runs):.0%} of words removed; "
        f"{sum(run.holds for run in runs)} of {len(runs)} passed the held-out check; "
        f"{statistics.mean(calls):,.0f} calls (most {max(calls):,}); {dict(statuses)}",
        flush=True,
    )


if __name__ == "__main__":
    report("Simulated, 1,500 words", [simulate(World(seed, 1_500)) for seed in range(50)])
    report("Simulated, 20,000 words", [simulate(World(seed, 20_000)) for seed in range(2)])
