"""The Python API's types, and the functions and loaded models that it takes."""

import os
import pickle
import re
import subprocess
import sys
from pathlib import Path
from typing import Literal, get_args, get_origin

import pytest
import torch
import transformers

import promptshear
from promptshear import UsageError
from promptshear.config.flags import flags_of
from promptshear.config.options import SearchOptions
from promptshear.config.settings import Settings
from promptshear.report.repeat_command import repeat_command
from tests.fake_server import fake_server
from tests.jobs import Stopper, on, reviews

SOURCE = Path(promptshear.__file__).parents[1]
LOCAL = {"prompt": "Say how it was. Be brief.\n{text}\nMood:", "label": "label"}
TYPED = """import promptshear
result = promptshear.optimize("a.csv", "m", answer="reply", metric=lambda text, _: len(text))
entry: promptshear.Entry = result.entry()
text: str = promptshear.export("run", "python") + entry.prompt
promptshear.optimize([{"a": 1}], program=lambda texts, row: 1, prompt={"a": "Go."})
promptshear.optimize("a.csv", "m", bugdet="2m")  # Wrong.
promptshear.optimize("a.csv", "m", seed="1")  # Wrong.
promptshear.optimize("a.csv", "m", answer="rank")  # Wrong.
promptshear.optimize("a.csv", 7)  # Wrong.
promptshear.evaluate("a.csv", run="run", budget="2m")  # Wrong.
promptshear.optimise  # Wrong.
"""


def test_mypy_sees_the_options(tmp_path):
    # Other libraries' sources are left unread, which keeps this quick.
    command = ["-m", "mypy", "--config-file=", "--no-site-packages", "--follow-imports=silent"]
    ended = subprocess.run(
        [sys.executable, *command, "-c", TYPED],
        cwd=tmp_path,
        env=os.environ | {"MYPYPATH": str(SOURCE)},
        capture_output=True,
        text=True,
    )
    wrong = [str(n) for n, line in enumerate(TYPED.splitlines(), 1) if line.endswith("# Wrong.")]
    assert re.findall(r":(\d+): error", ended.stdout) == wrong, ended.stdout + ended.stderr


def test_an_option_offers_the_choices_that_its_setting_takes():
    def choices(hint):
        kinds = (hint, *get_args(hint))
        return [get_args(kind) for kind in kinds if get_origin(kind) is Literal]

    offered = {name: choices(flag.hint) for name, flag in flags_of(SearchOptions).items()}
    taken = {name: choices(field.annotation) for name, field in Settings.model_fields.items()}
    assert offered["template"] and all(offered.get(n, []) == own for n, own in taken.items())


def test_public_names_load_lazily_and_no_subpackage_hides_one():
    code = """import sys, promptshear
assert not {"numpy", "pydantic"} & sys.modules.keys()
import promptshear.exports.formats
from promptshear import *
assert callable(export) and callable(promptshear.export) and Result.__name__ == "Result"
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_function_is_the_metric_and_is_asked_for_again(cli):
    def is_right(output, row):
        return output == row["label"]

    def reply(messages):
        text = messages[-1]["content"]
        return "positive" if "was fun" in text and "grumble" not in text else "negative"

    with fake_server(reply) as server:
        options = on(server, task="generate", metric=is_right, label="label", out="run")
        result = promptshear.optimize(reviews(), **options)
        assert (result.metric, result.best.test.score) == ("is_right", 1)
        Path("run").rename("moved")  # It names no code to be trusted with.
        with pytest.raises(UsageError, match=r"would send rows to \S+ If"):
            promptshear.load("moved").predict(reviews(1))
        Path("moved").rename("run")

        assert promptshear.load("run", use="best").predict(reviews(1)) == ["negative", "positive"]
        assert "{text}" in promptshear.export("run") and cli("report", "run").status == 0
        for command in ("resume run --budget 1k-tokens", "explain run"):
            ended = cli(*command.split())
            assert ended.status == 2 and "pass it again as metric=" in ended.err
        with pytest.raises(UsageError, match="is_right, was a Python object"):
            promptshear.evaluate(reviews(), run="run")
        with pytest.raises(UsageError, match="Pass the same one"):
            promptshear.resume("run", budget="1k-tokens", metric=lambda output, row: 0)
        assert promptshear.evaluate(reviews(), run="run", use="best", metric=is_right).score == 1
        assert promptshear.explain("run", metric=is_right, budget="9k-tokens").score == 1
        assert len(promptshear.resume("run", budget="6k-tokens", metric=is_right).earlier) == 1
        assert "--metric metric.py:score" in repeat_command(result)
        with pytest.raises(UsageError, match='Add task="generate"'):
            promptshear.estimate(reviews(), **on(server, metric=is_right))


def loaded(folder):
    masked = "masked" in folder
    kind = transformers.AutoModelForMaskedLM if masked else transformers.AutoModelForCausalLM
    return kind.from_pretrained(folder)


def described(model):
    layers = [(n, type(m), m.training, len(m._forward_pre_hooks)) for n, m in model.named_modules()]
    weights = [(n, p.dtype, p.requires_grad, p.sum().item()) for n, p in model.named_parameters()]
    generation = getattr(model, "generation_config", None)
    return layers, weights, str(model.config), model.config._attn_implementation, str(generation)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("tiny", ["tiny_causal", "tiny_chat", "tiny_masked"])
def test_a_loaded_model_answers_as_its_folder_does_and_is_unharmed(request, tiny, dtype):
    folder = request.getfixturevalue(tiny)
    model, tokenizer = loaded(folder).train(), transformers.AutoTokenizer.from_pretrained(folder)
    tokenizer.backend_tokenizer.enable_truncation(5)
    before, options = described(model), {**LOCAL, "dtype": dtype}
    own = promptshear.evaluate(reviews(2), model=model, tokenizer=tokenizer, **options)
    assert own == promptshear.evaluate(reviews(2), model=folder, **options)
    assert described(model) == before and tokenizer.backend_tokenizer.truncation


def test_a_run_on_a_loaded_model_is_tied_to_its_weights(cli, tiny_chat):
    model, rows = loaded(tiny_chat).bfloat16(), reviews(10)
    options = {**LOCAL, "chat_template": False, "budget": "3k-tokens", "out": "run"}
    before = described(model)
    with pytest.raises(KeyboardInterrupt):
        promptshear.optimize(rows, model, callback=Stopper(2), **options)
    assert "pass it again as model=" in cli("resume", "run").err
    result = promptshear.resume("run", model=model)
    assert described(model) == before
    assert pickle.loads(pickle.dumps(result)).settings == result.settings  # As scikit-learn does.

    predictor = promptshear.load("run")
    assert predictor.result.best == result.best and promptshear.write_report("run").is_file()
    assert "--model ./saved-model" in repeat_command(predictor.result)
    with pytest.warns(UserWarning, match="used a loaded model"):
        assert tiny_chat in promptshear.export("run", "python")
    with pytest.raises(UsageError, match="pass it again as model="):
        predictor.predict(rows)
    scored = promptshear.evaluate(rows, run="run", model=model, use="tuned")
    assert promptshear.load("run", model=model, use="tuned").predict(rows) == scored.predictions

    with torch.no_grad():
        model.get_input_embeddings().weight[1234, 5] += 1
    with pytest.raises(UsageError, match="Pass the same one"):
        promptshear.resume("run", budget="1k-tokens", model=model)
    with pytest.warns(UserWarning, match="has changed"):
        promptshear.load("run", model=model).predict(rows[:1])


def test_models_that_cannot_be_used(tiny_chat):
    model = loaded(tiny_chat)
    nameless = transformers.AutoModelForCausalLM.from_config(
        transformers.LlamaConfig(**model.config.to_dict() | {"_name_or_path": ""})
    )
    for given, options, message in (
        (model.model, {}, "language-modelling head"),
        (len, {}, "Give a name"),
        (nameless, {}, "Pass tokenizer="),
        (loaded(tiny_chat).to("meta"), {}, "one device"),
        (model, {"workers": 2}, "runs in this process"),
        (model, {"base_url": "http://127.0.0.1:1/v1"}, "runs in this process"),
        (tiny_chat, {"tokenizer": object()}, "goes with a loaded model"),
    ):
        with pytest.raises(UsageError, match=message):
            promptshear.estimate(reviews(), given, **options)
