"""How many of a system prompt's rules survive `shrink`, beside two peers at the same length.

python -m benchmarks.shrinking [NAME…] [--model MODEL] [--peers path/to/peers/bin/python]

The names are bikes, guesthouse and tenants, which run by default, and closed, which runs only when
it is named. The peers' environment needs llmlingua. Every stage is kept and a stopped run resumes.
To shrink a prompt again, delete its folder in the results; the cached replies lie outside it.
"""

import argparse
import json
import subprocess
import sys
import time

from benchmarks.runner import RESULTS, ROOT, print_table
from benchmarks.shrinking.generation import Chat, load, save
from benchmarks.shrinking.rules import CASES, CLOSED, OPEN, rules_of

FOLDER = RESULTS / "shrinking"
SECONDS_PER_WORD = 20 * 60 / 500
REPLY_TOKENS = 100  # Enough for a reply to break the longest word limit.
SHORTEN = (
    "Shorten the system prompt below to about {words} words. Keep every rule, and every name, "
    "number and address that a rule needs. Reply with the shortened prompt and nothing else."
    "\n\n<prompt>\n{prompt}\n</prompt>"
)
HEADER = ["Case", "Prompt", "Tokens", "Removed (%)", "Rules followed", "Not followed", "Seconds"]


def shrink(case, original, model, folder):
    """The command's JSON and its seconds. A run that was cut short resumes, and has no time."""
    path, out = folder / "shrink.json", folder / "run"
    if not path.exists():
        resumed = out.exists() and any(out.iterdir())
        budget = f"{round(SECONDS_PER_WORD * len(original.split()))}s"
        files = [CASES / case / "log.jsonl", "--system", CASES / case / "system.md"]
        words = ["shrink", *files, "--model", model, "--budget", budget, "--out", out]
        command = [sys.executable, "-m", "promptshear", *(["resume", out] if resumed else words)]
        folder.mkdir(parents=True, exist_ok=True)
        began = time.monotonic()
        done = subprocess.run([*command, "--json"], check=True, stdout=subprocess.PIPE)
        seconds = "" if resumed else round(time.monotonic() - began)
        save(path, {"result": json.loads(done.stdout), "seconds": seconds})
    kept = load(path)
    return kept["result"], kept["seconds"]


def llmlingua(original, length, model, python, folder):
    path = folder / f"llmlingua-{length}.json"
    # The peer replaces its job with a list of results.
    if not path.exists() or isinstance(load(path), dict):
        save(path, {"target": model, "batches": [{"prompt": original, "length": length}]})
        command = [python, "-m", "benchmarks.shrinking.with_llmlingua", path]
        subprocess.run(command, check=True, stdout=sys.stderr)
    return load(path)[0]["prompt"]


def asked_to_shorten(original, length, chat):
    """The model is not cut off at `length`, so the table shows the length that it reached."""
    whole = chat.length(original)
    request = SHORTEN.format(words=round(len(original.split()) * length / whole), prompt=original)
    [reply] = chat.replies("", [request], limit=whole)
    return reply.removeprefix("<prompt>").removesuffix("</prompt>").strip()


def followed(prompt, rules, chat, path):
    """The rules that hold under `prompt`. Every reply and its verdict are saved in `path`."""
    inputs = [text for rule in rules for text in rule.inputs]
    replies = dict(zip(inputs, chat.replies(prompt, inputs, REPLY_TOKENS), strict=True))
    verdicts = [
        {"rule": rule.name, "input": t, "reply": replies[t], "passed": rule.check(replies[t])}
        for rule in rules
        for t in rule.inputs
    ]
    save(path, {"prompt": prompt, "replies": verdicts})
    return [rule for rule in rules if rule.followed([replies[t] for t in rule.inputs])]


def lines(case, arguments):
    model, rules = arguments.model, rules_of(case)
    folder = FOLDER / model.replace("/", "--") / case
    original = (CASES / case / "system.md").read_text(encoding="utf-8").strip()
    chat = Chat(model, ROOT / "replies")
    whole = chat.length(original)

    def line(name, prompt, held, among, seconds=""):
        length = chat.length(prompt)
        lost = [r.name + ("" if r.logged else " (not in the log)") for r in among if r not in held]
        cells = [length, 100 * (1 - length / whole), f"{len(held)} of {len(among)}"]
        print(case, name, cells[-1], sep="  ", file=sys.stderr)
        return [case, name, *cells, ", ".join(lost), seconds]

    def scored(name, file, prompt, seconds=""):
        held = followed(prompt, baseline, chat, folder / "scores" / f"{file}.json")
        return line(name, prompt, held, baseline, seconds)

    # This comes first, so that the two copies of the model are never in memory together.
    shrunk = None if arguments.originals else shrink(case, original, model, folder)
    baseline = followed(original, rules, chat, folder / "scores" / "original.json")
    yield line("Original", original, baseline, rules)
    yield scored("No prompt", "none", "")  # What the model does anyway, which no method can lose.
    if shrunk is None:
        return
    result, seconds = shrunk
    recommended = result["recommended"]
    shipped = {"best": result["best"]["prompt"].strip(), "start": original}[recommended]
    yield scored(f"`shrink` ({recommended})", "shrink", shipped, seconds)
    length = chat.length(shipped)
    if length < whole:  # Otherwise the peers have nothing to cut.
        yield scored("Asked to shorten", "asked", asked_to_shorten(original, length, chat))
        cut = llmlingua(original, length, model, arguments.peers, folder)
        yield scored("LLMLingua-2", "llmlingua", cut)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM3-3B")
    parser.add_argument("--peers", default=sys.executable, help="a Python that has llmlingua")
    parser.add_argument("--originals", action="store_true", help="score them, and shrink nothing")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - {*OPEN, CLOSED}:
        parser.error(f"no case is called {min(unknown)}; choose from {', '.join(OPEN)}, {CLOSED}")
    print_table(HEADER, [row for case in arguments.names or OPEN for row in lines(case, arguments)])
    print(
        "\nA rule is followed when most of its inputs pass. Each original is scored on all of its "
        "rules, and the other prompts on those that the original follows."
    )


if __name__ == "__main__":
    main()
