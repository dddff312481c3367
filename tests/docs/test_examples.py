"""Every example in the README and the docs: `pycon` blocks as doctests, and `console` blocks in a shell."""

import doctest
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from poolhouse._layer.params import Params
from poolhouse_service._settings import Settings
from tests.servers import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
GUIDE = ROOT / "docs" / "verifying.md"
"""It needs a simulator, so tests/system/test_verifying.py runs it."""
RUN_BY_CI = {"make serve\n": "tests/system/test_quick_start.py", "make test\n": ".ci/run"}


def blocks(page, kind, url=""):
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    assert {name for name, _ in found} <= {"pycon", "console", "sh", "text"}
    return [text.replace("http://127.0.0.1:8000", url) for name, text in found if name == kind]


def run_console(page, url, folder):
    """Gives all that the commands printed."""
    transcript = ""
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "no_proxy": "127.0.0.1"}
    for command, want in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", "".join(blocks(page, "console", url)), re.MULTILINE):
        run = subprocess.run(command, shell=True, cwd=folder, env=env, capture_output=True, text=True)
        printed = (run.stdout + run.stderr).replace("Unprocessable Content", "Unprocessable Entity")  # Python 3.13
        assert printed.rstrip() == want.rstrip(), command
        transcript += printed
    return transcript


@pytest.mark.parametrize("page", [page for page in PAGES if page != GUIDE], ids=lambda page: page.name)
def test_examples(page, server, tmp_path):
    test = doctest.DocTestParser().get_doctest("\n".join(blocks(page, "pycon", server.url)), {}, page.name, None, 0)
    assert doctest.DocTestRunner().run(test).failed == 0
    run_console(page, server.url, tmp_path)
    assert set(blocks(page, "sh")) <= set(RUN_BY_CI)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)", page.read_text()):
        target = page.parent / link if link else page
        assert target.exists(), link
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-").lower() for text in headings], link


def test_every_parameter_and_setting_is_documented():
    library, service = ((ROOT / "docs" / name).read_text() for name in ("library.md", "operating.md"))
    assert [name for name in Params.model_fields if f"`{name}`" not in library] == []
    assert [name for name in Settings.model_fields if f"`--{name.replace('_', '-')}`" not in service] == []
