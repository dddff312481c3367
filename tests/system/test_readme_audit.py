import re
import subprocess
import sys
from pathlib import Path

from tests.servers import ROOT


def test_the_readme_shows_what_the_command_prints():
    command, want = re.search(
        r"(?s)```text\n\$ poolhouse (audit .*?)\n(.*?)```", (ROOT / "README.md").read_text()
    ).groups()
    words = [Path(sys.executable).with_name("poolhouse"), *command.split()]
    assert subprocess.check_output(words, cwd=ROOT.parent / "shared/models", text=True) == want
