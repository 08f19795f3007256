"""The summary that a notebook shows. Its styles are inline, so it suits any theme."""

from html import escape

from promptshear.messages import counted
from promptshear.results import advice
from promptshear.results.marking import marked
from promptshear.results.result import Result

_GONE = "text-decoration:line-through;opacity:.6;background:#e5484d30"
_LOOKS = {
    "removed": _GONE,
    "replaced": _GONE,
    "added": "background:#30a46c40",
    "replacement": "background:#ffb22450",
    "frozen": "background:#3e63dd30",
    "slot": "font-weight:bold",
}
_BOX = "white-space:pre-wrap;overflow-wrap:anywhere;max-height:24em;overflow:auto;padding:.8em"


def summary_html(result: Result) -> str:
    rows = counted(result.start.test.rows, "held-out row")
    table = [["", f"{result.metric} on {rows} (95%)", result.model.length_unit, "against start"]]
    for name, entry in result.entries.items():
        score, low, high = (100 * share for share in (entry.test.score, *entry.test.interval))
        change = f"{100 * entry.change.difference:+.1f}, {entry.change}" if entry.change else ""
        table.append([name, f"{score:.1f} ({low:.1f} to {high:.1f})", f"{entry.length:,}", change])
    cells = ("".join(f"<td>{escape(cell)}</td>" for cell in row) for row in table)
    turns = (
        (f"<b>{escape(role)}</b>\n" if role else "")
        + "".join(f'<span style="{_LOOKS.get(kind, "")}">{escape(t)}</span>' for t, kind in marks)
        for role, marks, _ in marked(
            result.start.template, result.entry().template, result.task.layout
        ).turns
    )
    prompt = "\n\n".join(turns)
    return (
        '<div class="tex2jax_ignore mathjax_ignore" style="max-width:52em">'
        f'<p><b style="font-size:1.3em">{advice.headline(result)}</b></p>'
        f"<p>{escape(result.reason)}</p>"
        f"<table>{''.join(f'<tr>{row}</tr>' for row in cells)}</table>"
        f'<pre style="{_BOX};border:1px solid #8886">{prompt}</pre>'
        f"<p>{escape(advice.how_scored(result, result.recommended))} The full report is "
        f"<code>report.html</code>, in <code>{escape(str(result.folder))}</code>.</p></div>"
    )
