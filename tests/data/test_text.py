import re

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from promptshear.data.limits import MAX_PROMPT_CHARACTERS
from promptshear.data.reading import read_table
from promptshear.data.text import TextFile, read_prompt
from promptshear.errors import UsageError

pytestmark = pytest.mark.filterwarnings("ignore:Read ")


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


LEGACY = {
    "cp1250": ("Proszę o zwrot pieniędzy, paczka zginęła", "wysyłka"),
    "cp1254": ("Kargom hâlâ ulaşmadı, lütfen yardım edin", "ödeme"),  # noqa: RUF001
    "cp1251": ("Посылка не пришла", "доставка"),
    "mac-roman": ("J'ai déjà réglé la commande, où est le reçu", "payé"),
    "cp932": ("荷物がまだ届いていません", "配送"),
    "big5": ("我已經付款了但是沒有收到", "帳單"),
    "gbk": ("包裹还没有送到", "物流"),
    "cp1252": ("Die Größe passt nicht", "Rückgabe"),
}


@pytest.mark.parametrize("encoding", LEGACY)
def test_a_code_page_is_found_and_named(tmp_path, encoding):
    text, team = LEGACY[encoding]
    (path := tmp_path / "a.tsv").write_text("text\tteam\n" + f"{text}\t{team}\n" * 9, encoding)
    table = read_table(path)
    assert table.rows[0] == {"text": text, "team": team}
    assert re.match(r"Read .* as \S+\. .*--encoding", table.notes[0])


def test_a_named_encoding_is_for_the_files_that_are_not_unicode(tmp_path):
    for saved_as in ("cp1257", "utf-8", "utf-16"):
        (path := tmp_path / "prompt.txt").write_text("Ačiū", saved_as)
        assert read_prompt(path, "cp1257") == "Ačiū"
    path.write_bytes(b"caf\xe9 au lait")
    for name, message in [("utf-8", "not all utf-8"), ("nope", "no encoding"), ("hex", "no enc")]:
        with pytest.raises(UsageError, match=message):
            read_prompt(path, name)


@pytest.mark.parametrize(
    ("size", "message"), [(0, "is empty"), (MAX_PROMPT_CHARACTERS + 1, "limit of 1,000,000")]
)
def test_refusals(tmp_path, size, message):
    (path := tmp_path / "prompt.txt").write_text("x" * size)
    with pytest.raises(UsageError, match=message):
        read_prompt(path)


@pytest.mark.parametrize("word", ["à", "µm", "±", "naïve"])
def test_a_windows_file_of_a_few_words_is_read_as_one(tmp_path, word):
    text = f"text,label\nThe {word} was fine,good\n"
    (path := tmp_path / "rows.csv").write_bytes(text.encode("cp1252"))
    assert "".join(TextFile(path).lines()) == text
