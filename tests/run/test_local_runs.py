"""Whole runs on tiny random models, with the default method."""

import json
import random

import pytest
import torch
import transformers
from sklearn.metrics import f1_score

import promptshear
from promptshear.errors import ContextOverflowError, UsageError
from promptshear.prompts.template import Part
from promptshear.search.method import Method
from promptshear.search.registry import METHODS
from promptshear.search.requests import Score
from promptshear.storage.documents import read_test_outcomes
from tests.jobs import PROMPT, reviews

NEW = reviews(4, first=200)


@pytest.fixture
def optimize(tiny_causal, tmp_path):
    def run(rows=None, model=tiny_causal, out="run", **options):
        options = {"budget": "5k-tokens", **options}
        return promptshear.optimize(rows or reviews(10), model, out=tmp_path / out, **options)

    return run


def plain_probabilities(folder, messages, words):
    """As a user would get them, from `transformers` alone."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    masked = tokenizer.mask_token is not None
    kind = transformers.AutoModelForMaskedLM if masked else transformers.AutoModelForCausalLM
    model, found = kind.from_pretrained(folder, dtype=torch.float32), []
    for chat in messages:
        text = "\n\n".join(message["content"] for message in chat)
        space = "" if text[-1].isspace() else " "
        if tokenizer.chat_template:
            text = tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True)
            space = ""
        if masked:
            before, _, after = text.partition("{mask}")
            space = "" if before.rstrip(" ")[-1:] in ("", "\n") else " "
            text = before + tokenizer.mask_token + after
        ids = tokenizer(text, return_tensors="pt").input_ids
        place = ids[0].tolist().index(tokenizer.mask_token_id) if masked else -1
        labels = [tokenizer.encode(space + word, add_special_tokens=False) for word in words]
        with torch.no_grad():
            logits = model(ids).logits[0, place]
        found.append(logits[[token for [token] in labels]].softmax(0).tolist())
    return found


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("tiny_causal", {}),
        ("tiny_causal", {"prompt": PROMPT, "method": "quine"}),
        ("tiny_chat", {}),
        ("tiny_chat", {"system": "Rate the review. Be fair. Use one word."}),
        ("tiny_masked", {"budget": "15k-tokens"}),
    ],
)
def test_the_saved_prompt_scores_the_same_in_plain_transformers(optimize, request, model, options):
    folder, words = request.getfixturevalue(model), {"negative": "bad", "positive": "good"}
    result = optimize(model=folder, test=NEW, label_words=words, answer="ranked", **options)
    assert result.spent.candidates > 0
    assert (result.model.name, result.model.final_precision) == (folder, "float32")
    saved = (result.folder / "prompt.txt").read_text(encoding="utf-8").removesuffix("\n")
    if "system" in options:
        system = [{"role": "system", "content": saved}] * bool(saved)
        chats = [[*system, {"role": "user", "content": row["text"]}] for row in NEW]
    else:
        chats = [[{"role": "user", "content": saved.replace("{text}", r["text"])}] for r in NEW]
    plain = plain_probabilities(folder, chats, words.values())
    ours = promptshear.evaluate(NEW, run=result.folder, use="best")
    assert [p["positive"] for p in ours.probabilities] == pytest.approx(
        [good for _, good in plain], abs=1e-4
    )
    right = [(p[1] > p[0]) == (r["label"] == "positive") for p, r in zip(plain, NEW, strict=True)]
    assert result.best.test.score == ours.score == sum(right) / len(NEW)


def test_ten_rows_a_class_give_three_results_that_evaluate_and_predict_repeat(optimize):
    result = optimize()
    split, tested = result.split, read_test_outcomes(result.folder)
    assert (split.search, split.demonstrations, split.test) == (14, 2, 4)
    assert json.loads((result.folder / "result.json").read_text())["tuned"]["readout"]
    for use in ("start", "best", "tuned"):
        evaluation = promptshear.evaluate(tested.rows, run=result.folder, use=use)
        assert evaluation.score == getattr(result, use).test.score
        predictions = promptshear.load(result.folder, use=use).predict(tested.rows)
        assert predictions == evaluation.predictions == tested.outputs[use]


def test_multiple_choice_with_several_columns_keeps_other_columns_from_the_model(optimize):
    rng = random.Random(0)
    rows = [
        {"id": f"private-{n}", "question": f"What is {n}?", "a": f"{n} cats", "b": f"{n} dogs"}
        | {"answer": rng.choice("AB")}
        for n in range(30)
    ]
    with pytest.raises(UsageError, match="--input"):
        optimize(rows)
    result = optimize(rows, input=["question", "a", "b"])
    assert result.start.prompt.endswith("Question: {question}\nA: {a}\nB: {b}\nAnswer:")
    assert result.best.template.slots == ("question", "a", "b")
    assert not any(b"private" in path.read_bytes() for path in result.folder.iterdir())
    assert set(promptshear.load(result.folder).predict(rows)) <= {"A", "B"}


def test_imbalanced_classes_with_macro_f1_as_the_objective(optimize):
    rows = [row for n, row in enumerate(reviews(60)) if row["label"] == "negative" or n < 20]
    result = optimize(rows, metric="macro-f1")
    tested = read_test_outcomes(result.folder)
    truth = [row["label"] for row in tested.rows]
    assert (truth.count("negative"), truth.count("positive")) == (12, 2)
    assert result.majority == pytest.approx(f1_score(truth, ["negative"] * 14, average="macro"))
    for name, outputs in tested.outputs.items():
        expected = f1_score(truth, outputs, average="macro")
        assert getattr(result, name).test.score == pytest.approx(expected)


def test_77_classes_whose_names_begin_alike(optimize):
    rows = [
        {"text": f"about {c}, case {n}", "intent": f"card_{c}"} for c in range(77) for n in "abc"
    ]
    result = optimize(rows, budget="30k-tokens")
    [chances] = promptshear.load(result.folder).predict_proba([{"text": "about 5"}])
    assert (len(chances), sum(chances.values())) == (77, pytest.approx(1))
    assert result.spent.tokens <= 30_000


def test_a_length_limit_is_met_or_its_miss_is_said(optimize):
    met = optimize(prompt=PROMPT, max_length=10)
    assert met.best.length <= 10 < met.start.length
    missed = optimize(prompt=PROMPT, max_length=2, out="missed")
    assert any("--max-length 2 was missed" in note for note in missed.notes)


def test_a_users_prompt_loses_only_whole_words_and_they_are_listed(optimize):
    source = "Categorise unfavourable reviewers' misgivings scrupulously.\n{text}\nMood:"
    result = optimize(prompt=source, shots=0, max_length=6)
    lost = set(source.split()) - set(result.best.prompt.split())
    assert lost and lost <= set(" ".join(result.removed).split())
    assert set(result.best.prompt.split()) <= {*source.split(), *" ".join(result.added).split()}
    assert not [w for w in result.best.prompt.split() for old in lost if len(w) > 4 and w in old]


@pytest.mark.parametrize(
    "options", [{"budget": "1-tokens"}, {"prompt": "<keep>{text} Mood:</keep>", "method": "quine"}]
)
def test_when_nothing_changed_it_says_so(optimize, options):
    result = optimize(**options)
    assert (result.best.prompt, result.best.change.verdict) == (result.start.prompt, "unchanged")
    assert any(note.startswith("Nothing changed") for note in result.notes)


@pytest.mark.parametrize("written", [False, True])
def test_quoted_rows_are_listed_and_never_scored(optimize, monkeypatch, written):
    class Spy(METHODS["random"]):
        def search(self):
            offered.extend(self.problem.table[row] for row in self.problem.rows)
            yield from super().search()

    rows, offered = reviews(10), []
    monkeypatch.setitem(METHODS, "spy", Spy)
    prompt = f"{rows[3]['text']}: yes\n{NEW[0]['text']}: no\n{{text}}:" if written else None
    result = optimize(rows, test=[*NEW, rows[0]], prompt=prompt, method="spy")
    quoted = [n for n, row in enumerate(rows, 1) if row["text"] in result.start.prompt]
    assert quoted and result.start.demonstrations == quoted
    assert len(offered) == 20 - len(quoted)
    assert not [row for row in offered if row["text"] in result.start.prompt]
    assert (result.split.test_duplicates, result.best.test.rows) == (1 + written, 8 - written)


def test_separate_validation_rows_choose_the_winner(optimize):
    result = optimize(validation=NEW, method="random", dtype="float32")
    assert (result.split.validation, result.split.separate_validation) == (8, True)
    assert result.best.validation == promptshear.evaluate(NEW, run=result.folder, use="best").score


def test_one_very_long_row_does_not_sink_a_run_or_a_prediction(optimize):
    long = {"text": "so very long " * 70_000, "label": "negative"}
    result = optimize([*reviews(10), long])
    assert (result.split.too_long, result.spent.candidates > 0) == (1, True)
    answers = list(promptshear.load(result.folder).stream([NEW[0], long, NEW[1]]))
    assert [answer.output is None for answer in answers] == [False, True, False]
    assert answers[1].error.startswith("Row 2:")
    with pytest.raises(ContextOverflowError, match="Row 2 "):
        promptshear.evaluate([NEW[0], long], run=result.folder)


def test_a_prompt_too_long_for_the_model_is_refused_not_cut(optimize, tmp_path):
    with pytest.raises(ContextOverflowError, match="1,024 at most"):
        optimize(prompt="word " * 1100 + "{text}")
    assert not (tmp_path / "run").exists()


def test_a_test_row_that_a_grown_prompt_pushes_out_is_counted(optimize, monkeypatch):
    class Grow(Method):
        def search(self):
            rooms.append(self.problem.limits.room)
            yield Score(self.finalists(), self.problem.rows)

        def finalists(self):
            return [grown(self.problem)]

    def grown(problem):
        return problem.start.derive([Part("more " * 50), *problem.start.parts], "")

    rooms = []
    monkeypatch.setitem(METHODS, "grow", Grow)
    monkeypatch.setattr("promptshear.loop.search.choose", lambda problem, *_: grown(problem))
    test = [*NEW, {"text": "a" + " a" * 990, "label": "negative"}]
    result = optimize(prompt=PROMPT, method="grow", test=test)
    assert rooms[0] > 900
    assert (result.split.too_long, result.start.test.rows, result.best.test.rows) == (1, 8, 8)


def test_a_prompt_is_scored_on_another_model_without_its_readout(optimize, tiny_chat):
    result = optimize()
    evaluation = promptshear.evaluate(NEW, run=result.folder, model=tiny_chat)
    direct = promptshear.evaluate(NEW, prompt=result.folder / "prompt.txt", model=tiny_chat)
    assert (evaluation.model, evaluation.readout) == (tiny_chat, False)
    assert evaluation.probabilities == direct.probabilities
    with pytest.raises(UsageError, match="readout belongs"):
        promptshear.evaluate(NEW, run=result.folder, model=tiny_chat, use="tuned")


def test_predict_answers_an_endless_source_as_it_reads_it(optimize):
    read = 0

    def endless():
        nonlocal read
        while True:
            read += 1
            yield {"text": f"{read}"}

    answers = promptshear.load(optimize(budget="1-tokens").folder).stream(endless())
    assert [next(answers).row["text"] for _ in range(1200)] == [str(n) for n in range(1, 1201)]
    assert read < 2100


def test_the_readout_method_searches_nothing_and_its_result_predicts(optimize):
    result = optimize(method="readout", prompt=PROMPT)
    assert result.spent.candidates == 0
    assert result.tuned.prompt == result.best.prompt == result.start.prompt
    rows = read_test_outcomes(result.folder)
    assert promptshear.load(result.folder, use="tuned").predict(rows.rows) == rows.outputs["tuned"]


def test_the_readout_method_needs_classes(optimize):
    with pytest.raises(UsageError, match="readout needs classes"):
        optimize(method="readout", task="generate", prompt=PROMPT)
