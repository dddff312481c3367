"""The examples that need real model files print what the pages show."""

import re
import subprocess
import sys
from pathlib import Path

from tests.servers import ROOT

COMMAND = Path(sys.executable).with_name("poolhouse")
FIGURES = re.compile(r"up to \d+ steps in [\d.]+%")
"""These depend on the scales, whose last bits depend on the CPU that calibrates the model."""


def printed_and_shown(page, folder):
    blocks = re.findall(r"(?s)```text\n(\$ poolhouse (?:audit|diff|fix) .*?)```", (ROOT / page).read_text())
    examples = re.findall(r"(?m)^\$ poolhouse (.*)\n((?:[^$\n].*\n|\n)*)", "".join(blocks))
    assert examples
    for command, shown in examples:
        yield subprocess.check_output([COMMAND, *command.split()], cwd=folder, text=True), shown


def test_the_audit_of_a_real_model():
    for printed, shown in printed_and_shown("docs/audit.md", ROOT.parent / "shared/models"):
        assert printed == shown


def test_from_two_files_to_a_fixed_one(tmp_path):
    subprocess.run([sys.executable, ROOT / "examples/two_models.py"], cwd=tmp_path, check=True)
    for page in ("README.md", "docs/porting.md"):
        for printed, shown in printed_and_shown(page, tmp_path):
            assert FIGURES.sub("", printed) == FIGURES.sub("", shown)
    subprocess.run([COMMAND, "diff", "net.pt2", "fixed.onnx", "--check"], cwd=tmp_path, check=True)
