import sys

import pytest

from poolhouse_cli import main


@pytest.fixture
def shell(tmp_path, monkeypatch, capsys):
    """A command line, in an empty folder. Gives its status, output and errors."""
    monkeypatch.chdir(tmp_path)

    def command(line):
        monkeypatch.setattr(sys, "argv", ["poolhouse", *line.split()])
        return main(), *capsys.readouterr()

    return command
