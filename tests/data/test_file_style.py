"""A prompt file comes back as it was saved."""

import sys
from pathlib import Path

import pytest

import promptshear
from promptshear.cli.app import main
from promptshear.data.file_style import FileStyle, file_bytes
from promptshear.data.text import read_prompt
from tests.jobs import on, reviews

TEXT = "Rate the café's review, s'il vous plaît. Always grumble. Be très bref.\n\n{text}\nMood:"


@pytest.mark.filterwarnings("ignore:Read ")
@pytest.mark.parametrize("end", ["", "\n"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("bom", "encoding"),
    [("", "utf-8"), ("", "cp1252"), *(("\ufeff", e) for e in ("utf-8", "utf-16-le", "utf-16-be"))],
)
def test_every_way_of_saving_reads_alike_and_comes_back(tmp_path, bom, encoding, newline, end):
    (path := tmp_path / "prompt.txt").write_text(bom + TEXT + end, encoding, newline=newline)
    text = read_prompt(path)
    assert text == TEXT and file_bytes(text.style.saved(text)) == path.read_bytes()


def test_a_letter_that_the_encoding_lacks_is_never_lost():
    assert file_bytes(FileStyle(encoding="cp1252").saved("→")) == "→\n".encode()


@pytest.mark.parametrize("option", ["prompt", "system"])
def test_a_run_changes_only_what_it_edited(
    critic_server, tmp_path, monkeypatch, capsysbinary, option
):
    text = TEXT if option == "prompt" else TEXT.replace("{text}\n", "")
    saved = ("\ufeff" + text).replace("\n", "\r\n").encode()
    (path := tmp_path / "mine.txt").write_bytes(saved)
    options = on(critic_server, method="auto", budget="30k-tokens", shots=0, prompt=None)
    result = promptshear.optimize(reviews(), out=tmp_path / "run", **options | {option: path})
    assert result.start.prompt == text and "grumble" not in result.best.prompt
    wanted = ("\ufeff" + result.best.prompt).replace("\n", "\r\n").encode()
    assert Path(result.folder, "prompt.txt").read_bytes() == wanted
    assert promptshear.export(result.folder, use="start").encode() == saved
    monkeypatch.setattr(sys, "argv", ["promptshear", "export", str(result.folder), "--use=best"])
    with pytest.raises(SystemExit):
        main()
    assert capsysbinary.readouterr().out == wanted
