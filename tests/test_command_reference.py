"""docs/commands.md is generated from the command line's own help.

To write it again: python tests/test_command_reference.py
"""

from pathlib import Path

from typer.main import get_command

from promptshear.cli.app import app

PAGE = Path(__file__).parents[1] / "docs" / "commands.md"
REGENERATE = "python tests/test_command_reference.py"


def reference():
    group = get_command(app)
    root = group.context_class(group, info_name="promptshear")
    lines = ["# Commands", "", f"Generated from `--help` by `{REGENERATE}`."]
    lines += ["`promptshear --version` prints the version."]
    for name, command in group.commands.items():
        context = command.context_class(command, info_name=name, parent=root)
        usage = " ".join(["promptshear", name, *command.collect_usage_pieces(context)])
        lines += ["", f"## {name}", "", " ".join(command.help.split()), "", "```", usage, "```", ""]
        lines += ["| Parameter | Meaning |", "|---|---|"]
        for parameter in (own for own in command.params if not own.hidden):
            written, meaning = parameter.get_help_record(context)
            row = (f"`{written}`", " ".join(meaning.split()).replace("<", "&lt;"))
            lines.append(f"| {' | '.join(cell.replace('|', chr(92) + '|') for cell in row)} |")
    return "\n".join(lines) + "\n"


def test_the_command_reference_is_current():
    assert PAGE.read_text(encoding="utf-8") == reference(), f"Run: {REGENERATE}"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
