"""Find the code in a Jinja template, and the variables that it reads."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from jinja2 import TemplateSyntaxError, meta, nodes

from promptshear.errors import UsageError
from promptshear.prompts.rendering import SANDBOX

STATEMENT = re.compile(
    r"\{%[-+]?\s*(?:(?:if|for|set|macro|with|filter|block|include|extends|import|from)\b"
    r"|raw\s*-?%\})"
)
_LAST_TOKENS = ("variable_end", "block_end", "comment_end", "raw_end")


class Variables(NamedTuple):
    read: frozenset[str]
    assigned: frozenset[str]
    optional: frozenset[str]  # With `is defined` or `default`.


@lru_cache(maxsize=1024)
def variables(source: str) -> Variables:
    """Raises `TemplateSyntaxError`, also for a filter that does not exist."""
    tree = SANDBOX.parse(source)
    if list(meta.find_referenced_templates(tree)):
        raise UsageError("The prompt's template loads another file. Paste that file's text in.")
    targets = [n.target for n in tree.find_all(nodes.Assign)]
    targets += [n.target for n in tree.find_all(nodes.AssignBlock)]
    stored = [n for t in targets for n in (t, *t.find_all(nodes.Name)) if isinstance(n, nodes.Name)]
    guarded = [
        guard.node
        for guard in tree.find_all((nodes.Filter, nodes.Test))
        if guard.name in ("default", "d", "defined", "undefined")
    ]
    return Variables(
        frozenset(meta.find_undeclared_variables(tree)),
        frozenset([*(n.name for n in stored), *(n.name for n in tree.find_all(nodes.Macro))]),
        frozenset(node.name for node in guarded if isinstance(node, nodes.Name)),
    )


def split(source: str) -> Iterator[tuple[str, bool]]:
    """Each stretch, and whether it is code. A block is code down to its end tag.

    So is the whitespace that a tag such as `{%- … -%}` strips.
    """
    start = end = 0
    for _, kind, value in SANDBOX.lex(source):
        is_outside = start == end
        end = source.index(value, end) + len(value)
        is_text = kind == "data" and is_outside
        if is_text or (kind in _LAST_TOKENS and _is_whole(source[start:end])):
            yield source[start:end], not is_text
            start = end


@lru_cache(maxsize=1024)
def _is_whole(code: str) -> bool:
    try:
        SANDBOX.parse(code)
    except TemplateSyntaxError:
        return False
    return True
