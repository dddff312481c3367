"""Every example in the README and the docs: `pycon` blocks as doctests, and `console` blocks in a shell.

The guides need frameworks, a simulator and sample data, so tests/system/test_guides.py runs those.
"""

import contextlib
import doctest
import os
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import poolhouse
from poolhouse._downsampling.params import DownsampleParams
from poolhouse._layer.params import Params
from poolhouse_service._settings import Settings
from tests.servers import ROOT, free_port

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
GUIDES = [page for page in PAGES if page.parent.name == "guides"]
INTERNALS = ROOT / "docs/internals.md"
RUN_BY_CI = {"make serve\n": "tests/system/test_quick_start.py", "make test\n": ".ci/run"}
FIGURES = re.compile(r"up to \d+ steps in [\d.]+%")
"""These depend on the scales, whose last bits depend on the CPU that calibrates the model."""


def blocks(page, kind, url=""):
    found = re.findall(r"^( *)```(\w*)\n(.*?)^\1```", page.read_text(), re.MULTILINE | re.DOTALL)
    assert {name for _, name, _ in found} <= {"pycon", "console", "sh", "text", *["c", "python"] * (page == INTERNALS)}
    return [textwrap.dedent(text).replace("http://127.0.0.1:8000", url) for _, name, text in found if name == kind]


def commands_in(texts):
    """Each command, with what it should print."""
    return re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", "".join(texts), re.MULTILINE)


def run_commands(commands, folder):
    """Gives all that they printed. 8001 is the port of a service that a page starts itself."""
    transcript, port = "", str(free_port())
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "no_proxy": "127.0.0.1", "CLONE": str(ROOT)}
    for command, want in commands:
        line = re.sub(r"(?<=[ :])8001\b", port, command)
        run = subprocess.run(line, shell=True, cwd=folder, env=env, capture_output=True, text=True)
        printed = (run.stdout + run.stderr).replace("Unprocessable Content", "Unprocessable Entity")  # Python 3.13
        printed = printed.replace("Content Too Large", "Request Entity Too Large")
        assert FIGURES.sub("", printed.rstrip()) == FIGURES.sub("", want.rstrip()), command
        transcript += printed
    return transcript


def run_page(page, url, folder):
    transcript = run_commands(commands_in(blocks(page, "console", url)), folder)
    test = doctest.DocTestParser().get_doctest("\n".join(blocks(page, "pycon", url)), {}, page.name, None, 0)
    with contextlib.chdir(folder):
        assert doctest.DocTestRunner().run(test).failed == 0
    return transcript


@pytest.mark.parametrize("page", [page for page in PAGES if page not in GUIDES], ids=lambda page: page.name)
def test_examples(page, server, tmp_path):
    run_page(page, server.url, tmp_path)
    assert set(blocks(page, "sh")) <= set(RUN_BY_CI)


def test_the_new_runtime_of_the_internals(tmp_path):
    package = shutil.copytree(Path(poolhouse.__file__).parent, tmp_path / "poolhouse")
    shutil.copy(poolhouse._kernels.compiled.__file__, package / "_kernels")  # an editable install keeps it apart
    (package / "_frameworks/acme").mkdir()
    (package / "_frameworks/acme/__init__.py").write_text(blocks(INTERNALS, "python")[0])
    call, want = blocks(INTERNALS, "text")[0].removeprefix(">>> ").splitlines()
    # Without `site`, no installed copy of the package can take this one's place.
    program = f"import sys; sys.path += {sys.path}; import numpy as np, poolhouse; print({call})"
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    assert (
        subprocess.check_output([sys.executable, "-S", "-c", program], cwd=tmp_path, env=env, text=True).strip() == want
    )


def test_the_internals_quote_the_source():
    quotes = [*blocks(INTERNALS, "c"), *blocks(INTERNALS, "python")[1:]]
    assert quotes
    for name, _, lines in (quote.partition("\n") for quote in quotes):
        source = (ROOT / "core/poolhouse/_kernels" / name.split()[1]).read_text()
        assert " ".join(lines.split()) in " ".join(source.split()), name


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```", "", page.read_text())
    for link, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)", prose):
        target = page.parent / link if link else page
        assert target.exists(), link
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-").lower() for text in headings], link


def test_every_parameter_and_setting_is_documented():
    pages = ("library.md", "downsample.md", "settings.md")
    library, downsample, service = ((ROOT / "docs/reference" / name).read_text() for name in pages)
    assert [name for name in DownsampleParams.model_fields if f"`{name}`" not in downsample] == []
    assert [name for name in Params.model_fields if f"`{name}`" not in library] == []
    assert [name for name in Settings.model_fields if f"`--{name.replace('_', '-')}`" not in service] == []
