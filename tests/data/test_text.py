import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from promptshear.data.limits import MAX_PROMPT_CHARACTERS
from promptshear.data.text import read_prompt
from promptshear.errors import UsageError


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_prompt_reads_the_same_wherever_it_was_saved(tmp_path, encoding, line_end):
    prompt = "Señor, “très” £5 €\n\n{text} \n"
    (path := tmp_path / "prompt.txt").write_text(prompt + "\n", encoding, newline=line_end)
    assert read_prompt(path) == prompt


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\r\ufeff")))
@example("Ã©Ã¨ â€™")
@example("é")
@example("😀😀😀!!!§§§")
@example("# coding: latin-1\ncafé")
@example("+/v8 looks like a signature")
@example("\x1b[32m\x1b$B")
def test_valid_utf8_is_never_misread(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "property.txt"
    path.write_bytes(f"{text}\n".encode())
    assert read_prompt(path) == text


@pytest.mark.parametrize("padding", range(4))
@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("plain\n" * 30_000 + "café", "utf-8"),
        ("plain\n" * 30_000 + "café", "latin-1"),
        ("配送😀が遅い\n" * 9_000, "utf-8"),
        ("😀😀😀\n" * 9_000, "utf-16"),
    ],
    ids=["late utf-8", "late latin-1", "dense utf-8", "dense utf-16"],
)
def test_long_files(tmp_path, text, encoding, padding):
    text = "x" * padding + text
    (path := tmp_path / "prompt.txt").write_text(text + "\n", encoding)
    assert read_prompt(path) == text


@pytest.mark.parametrize("end", ["", "."])
@pytest.mark.parametrize(
    ("text", "encoding"), [("Посылка не пришла", "cp1251"), ("包裹还没有送到", "gbk")]
)
def test_another_scripts_code_page_is_refused(tmp_path, text, encoding, end):
    (path := tmp_path / "prompt.txt").write_text(f"{text}{end}\n", encoding)
    with pytest.raises(UsageError, match=r"(?i)save it as UTF-8"):
        read_prompt(path)


@pytest.mark.parametrize(
    ("size", "message"), [(0, "is empty"), (MAX_PROMPT_CHARACTERS + 1, "limit of 1,000,000")]
)
def test_refusals(tmp_path, size, message):
    (path := tmp_path / "prompt.txt").write_text("x" * size)
    with pytest.raises(UsageError, match=message):
        read_prompt(path)
