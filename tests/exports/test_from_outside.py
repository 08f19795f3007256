"""An export, used with none of promptshear's code, earns the score that its run reports."""

import csv
import json
import re
import subprocess
import sys
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import pytest

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TICKETS = Path(__file__).parents[2] / "src/promptshear/data/demo.csv"
TEAMS = ("billing", "shipping")
# This small model needs demonstrations to reply with a team at all. They are model-written.
PROMPT = [
    {"role": "system", "content": "Name the ticket's team: billing or shipping."},
    {"role": "user", "content": "Ticket: You charged my card twice.\nTeam:"},
    {"role": "assistant", "content": "billing"},
    {"role": "user", "content": "Ticket: My parcel is late.\nTeam:"},
    {"role": "assistant", "content": "shipping"},
    {"role": "user", "content": "Ticket: {text}\nTeam:"},
]


def assert_earns_its_score(folder, reply, *options):
    def promptshear(*arguments):
        command = [sys.executable, "-m", "promptshear", *arguments]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0 and "leaked" not in done.stderr, done.stderr
        return done.stdout

    with TICKETS.open(encoding="utf-8", newline="") as file:
        tickets = list(csv.DictReader(file))
    by_team = [[row for row in tickets if row["team"] == team] for team in TEAMS]
    data, test = ([r for own in by_team for r in own[part]] for part in (slice(5), slice(5, 10)))
    for name, value in {"data": data, "test": test, "prompt": PROMPT}.items():
        (folder / f"{name}.json").write_text(json.dumps(value), encoding="utf-8")
    run = folder / "run"
    files = [
        folder / "data.json",
        "--test",
        folder / "test.json",
        "--prompt",
        folder / "prompt.json",
    ]
    promptshear("optimize", *files, "--label", "team", "--out", run, *options)
    reported = json.loads((run / "result.json").read_text(encoding="utf-8"))["best"]["test"]
    body = json.loads(promptshear("export", run, "--format", "request", "--use", "best"))

    right = 0
    for row in test:
        messages = [
            message | {"content": message["content"].replace("{text}", row["text"])}
            for message in body["messages"]
        ]
        right += re.findall(r"\w+", reply(body | {"messages": messages}).lower())[:1] == [
            row["team"]
        ]
    assert reported["rows"] == len(test)
    assert right > 0
    assert right / len(test) == pytest.approx(reported["score"], abs=0.01)


def test_through_plain_generate(tmp_path):
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)

    def reply(body):
        assert (body["model"], body["temperature"]) == (MODEL, 0)
        inputs = tokenizer.apply_chat_template(
            body["messages"], add_generation_prompt=True, return_dict=True, return_tensors="pt"
        )
        ids = model.generate(**inputs, do_sample=False, max_new_tokens=body["max_tokens"])
        return tokenizer.decode(ids[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)

    options = ["--model", MODEL, "--dtype", "float32", "--budget", "2k-tokens"]
    assert_earns_its_score(tmp_path, reply, *options)


def test_through_llama_cpp(llama_server, tmp_path):
    def reply(body):
        url, headers = f"{llama_server.url}/chat/completions", {"Content-Type": "application/json"}
        request = Request(url, json.dumps(body).encode(), headers)
        with build_opener(ProxyHandler({})).open(request, timeout=60) as response:
            return json.load(response)["choices"][0]["message"]["content"]

    options = ["--model", llama_server.model, "--base-url", llama_server.url, "--concurrency", "1"]
    assert_earns_its_score(tmp_path, reply, *options, "--budget", "1-candidates")
