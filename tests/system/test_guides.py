"""Each guide from an empty folder, and the other examples that need real model files."""

import contextlib
import os
import re
import shlex
import signal
import tomllib

import pytest

from tests.docs.test_examples import GUIDES, blocks, commands_in, run_commands, run_page
from tests.servers import ROOT


def shown_as_text(page):
    commands = commands_in(text for text in blocks(ROOT / page, "text") if text.startswith("$ poolhouse "))
    assert commands
    return commands


@pytest.mark.parametrize("page", GUIDES, ids=lambda page: page.stem)
def test_a_guide(page, server, tmp_path):
    try:
        assert run_page(page, server.url, tmp_path)
    finally:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            os.kill(int((tmp_path / "serve.pid").read_text()), signal.SIGKILL)
    if page.stem == "porting":
        run_commands(shown_as_text("README.md"), tmp_path)


@pytest.mark.parametrize("page", GUIDES, ids=lambda page: page.stem)
def test_a_guide_installs_only_what_ci_does(page):
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    listed = "".join(path.read_text() for path in (ROOT / "requirements").glob("*.txt")).split()
    lines = re.findall(r"(?m)^pip install (.*)", "".join(blocks(page, "sh")))
    assert lines
    for word in (word for line in lines for word in shlex.split(line)):
        if word.startswith("."):
            folder, _, own = word.removesuffix("]").partition("[")
            assert (ROOT / folder / "pyproject.toml").exists() and set(filter(None, own.split(","))) <= extras.keys()
        else:
            assert any(word in (one, one.partition("==")[0]) for one in listed), word


def test_the_audit_of_a_real_model():
    run_commands(shown_as_text("docs/reference/audit.md"), ROOT.parent / "shared/models")
