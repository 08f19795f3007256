"""Print a benchmark's figures in Markdown, for the docs."""


def print_table(header, lines):
    for cells in (header, ["---"] * len(header), *lines):
        print("|", " | ".join(f"{c:.1f}" if isinstance(c, float) else str(c) for c in cells), "|")
