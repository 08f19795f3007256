"""The Python that repeats a program's run."""

from promptshear.config.in_memory import is_in_memory, plain_name
from promptshear.prompts.program_texts import as_texts
from promptshear.results.result import Result


def repeat_call(result: Result, folder: str) -> str:
    options = result.settings.model_dump(mode="json", exclude_defaults=True)
    options |= {"prompt": as_texts(result.start.template, tagged=True), **result.sources}
    functions = {"program": options.pop("model")}
    if is_in_memory(options.get("metric")):
        functions["metric"] = options.pop("metric")
    given = ", ".join(
        f"{option}={plain_name(name) if plain_name(name).isidentifier() else '...'}"
        for option, name in functions.items()
    )
    data = repr(options.pop("data")) if "data" in options else "rows"
    del options["task"], options["shots"]
    rest = "".join(f"{name}={value!r}, " for name, value in options.items())
    lines = [f"promptshear.optimize({data}, {given}, {rest}out={folder!r})"]
    for budget in [*(earlier.budget for earlier in result.earlier), result.budget][1:]:
        amount = budget.replace(" seconds", "s")
        lines.append(f"promptshear.resume({folder!r}, {given}, budget={amount!r})")
    return "\n".join(lines)
