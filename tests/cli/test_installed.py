"""The package as a user gets it, in processes of its own."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.jobs import flags, on

ROOT = Path(__file__).parents[2]
_WITHOUT = """
import sys
from importlib.abc import MetaPathFinder

class Absent(MetaPathFinder):
    def find_spec(self, name, *_):
        if name in {absent!r}:
            raise ModuleNotFoundError(name, name=name)

sys.meta_path.insert(0, Absent())
import promptshear.cli.app
assert promptshear.__file__.startswith({site!r})
promptshear.cli.app.main()
"""
LOCAL_EXTRA = ("torch", "transformers", "tokenizers", "huggingface_hub", "safetensors")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder)
    return folder


@pytest.fixture
def core(site, tmp_path):
    """Run the wheel's command outside the checkout, with some libraries absent."""

    def run(*arguments, absent=LOCAL_EXTRA):
        command = [sys.executable, "-c", _WITHOUT.format(absent=absent, site=str(site)), *arguments]
        variables = os.environ | {"PYTHONPATH": str(site)}
        return subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)

    return run


def test_the_wheel_holds_every_file_and_the_command(site):
    def files(root):
        found = (root / "promptshear").rglob("*.*")
        return {path.relative_to(root) for path in found if path.suffix != ".pyc"}

    assert files(site) == files(ROOT / "src")
    assert "promptshear.cli.app:main" in next(site.glob("*/entry_points.txt")).read_text()


def test_a_whole_server_run_needs_no_torch(core, critic_server, reviews_file, tmp_path):
    options = flags(on(critic_server, method=None, budget="30k-tokens", out="run"), tmp_path)
    ended = core("optimize", reviews_file, *options, "--json")
    assert ended.returncode == 0, ended.stderr
    result = json.loads(ended.stdout)
    assert result["answer"] == "reply" and "Rate the review." in result["best"]["prompt"]
    assert result["best"]["test"]["score"] == 1


def test_a_local_model_without_torch_says_what_to_install(core):
    ended = core("demo")
    assert ended.returncode == 2 and "`local` extra" in ended.stderr


@pytest.mark.parametrize("arguments", ["optimize --help", "--version"])
def test_help_and_the_version_import_nothing_slow(core, arguments):
    ended = core(*arguments.split(), absent=(*LOCAL_EXTRA, "numpy", "openai", "polars"))
    assert ended.returncode == 0, ended.stderr
