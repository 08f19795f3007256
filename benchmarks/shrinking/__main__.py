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

from benchmarks.runner import RESULTS, ROOT
from benchmarks.shrinking.generation import Chat, load, save
from benchmarks.shrinking.rules import CASES, CLOSED, OPEN, with_more_inputs
from benchmarks.table import print_table

FOLDER = RESULTS / "shrinking"
SECONDS_PER_WORD = 20 * 60 / 500
REPLY_TOKENS = 100  # Enough for a reply to break the longest word limit.
SHORTEN = (
    "Shorten the system prompt below to about {words} words. Keep every rule, and every name, "
    "number and address that a rule needs. Reply with the shortened prompt and nothing else."
    "\n\n<prompt>\n{prompt}\n</prompt>"
)
SUMMARY = ["Tokens", "Removed (%)", "Seconds", "Rules followed, of the original's"]


def shrink(case, original, folder, arguments):
    """The command's JSON and its seconds. A run that was cut short resumes, and has no time."""
    path, out = folder / "shrink.json", folder / "run"
    if not path.exists():
        resumed = out.exists() and any(out.iterdir())
        budget = ["--budget", f"{round(SECONDS_PER_WORD * len(original.split()))}s"]
        files = [CASES / case / "log.jsonl", "--system", CASES / case / "system.md"]
        words = ["shrink", *files, "--model", arguments.model, "--out", out]
        words += [] if arguments.untimed else budget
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


def answered(prompt, rules, chat, path):
    """The reply to each input of every rule. They are saved in `path`, to be read."""
    inputs = [text for rule in rules for text in rule.inputs]
    replies = dict(zip(inputs, chat.replies(prompt, inputs, REPLY_TOKENS), strict=True))
    save(path, {"prompt": prompt, "replies": replies})
    return replies


def prompts(case, original, chat, folder, arguments):
    """Each prompt's name, text, and the seconds that it took to make."""
    # This comes first, so that the two copies of the model are never in memory together.
    shrunk = None if arguments.originals else shrink(case, original, folder, arguments)
    yield "Original", original, ""
    if shrunk:
        result, seconds = shrunk
        shipped = result["best"]["prompt"].strip() if result["recommended"] == "best" else original
        yield "shrink", shipped, seconds
        if (length := chat.length(shipped)) < chat.length(original):
            yield "Asked to shorten", asked_to_shorten(original, length, chat), ""
            cut = llmlingua(original, length, arguments.model, arguments.peers, folder)
            yield "LLMLingua-2", cut, ""
    yield "No prompt", "", ""  # What the model does anyway, which no method can lose.


def report(case, arguments):
    rules, chat = with_more_inputs(case), Chat(arguments.model, ROOT / "replies")
    folder = FOLDER / arguments.model.replace("/", "--") / case
    original = (CASES / case / "system.md").read_text(encoding="utf-8").strip()
    columns, baseline = {}, None
    for name, prompt, seconds in prompts(case, original, chat, folder, arguments):
        replies = answered(prompt, rules, chat, folder / "replies" / f"{name}.json")
        own = [rule.among(replies) for rule in rules]
        followed = {rule for rule, seen in zip(rules, own, strict=True) if rule.followed(seen)}
        baseline = followed if baseline is None else baseline
        passed = (f"{sum(map(r.check, s))} of {len(s)}" for r, s in zip(rules, own, strict=True))
        length = chat.length(prompt)
        removed = 100 * (1 - length / chat.length(original))
        kept = f"{len(followed & baseline)} of {len(baseline)}"
        columns[name] = [length, removed, seconds, kept, *passed]
        print(case, name, kept, sep="  ", file=sys.stderr)
    names = [rule.name + ("" if rule.logged else " (not in the log)") for rule in rules]
    print_table([case, *columns], zip([*SUMMARY, *names], *columns.values(), strict=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM3-3B")
    parser.add_argument("--peers", default=sys.executable, help="a Python that has llmlingua")
    parser.add_argument("--originals", action="store_true", help="score them, and shrink nothing")
    parser.add_argument("--untimed", action="store_true", help="with the default budget")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - {*OPEN, CLOSED}:
        parser.error(f"no case is called {min(unknown)}; choose from {', '.join(OPEN)}, {CLOSED}")
    for case in arguments.names or OPEN:
        report(case, arguments)
    print("\nA rule is followed when more than half of the replies that it applies to pass.")


if __name__ == "__main__":
    main()
