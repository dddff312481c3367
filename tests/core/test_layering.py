"""Who may import whom, read from the source so that lazy imports and Cython count too."""

import re
from pathlib import Path

import pytest

import poolhouse
from poolhouse import _internal

ROOT = Path(__file__).parents[2]
IMPORT = re.compile(r"^ *(?:from (poolhouse[\w.]*) c?import (\([^)]*\)|.*)|c?import (poolhouse[\w.]*))", re.MULTILINE)
PUBLIC = {"poolhouse", *(f"poolhouse.{name}" for name in poolhouse.__all__)}
DOOR = {f"poolhouse._internal.{name}" for name in vars(_internal) if not name.startswith("__")}
BRIDGES = {
    "service/poolhouse_service/__main__.py": "poolhouse_cli",
    "clients/cli/poolhouse_cli/serve.py": "poolhouse_service",
    "clients/cli/poolhouse_cli/engine.py": "poolhouse_client",
}
"""The only files that import a package other than the core."""


def imports(folder):
    """Each file's absolute imports of our packages, by dotted name. A package's own modules are imported relatively."""
    files = [file for pattern in ("*.py", "*.pyx", "*.px[id]") for file in (ROOT / folder).rglob(pattern)]
    assert files
    for file in files:
        for source, names, module in IMPORT.findall(re.sub(r'(?s)""".*?"""|#[^\n]*', "", file.read_text())):
            for name in [module] if module else [f"{source}.{one}" for one in re.findall(r"(\w+)(?: as \w+)?", names)]:
                yield file.relative_to(ROOT).as_posix(), name


@pytest.mark.parametrize(
    ("folder", "allowed"),
    [
        ("core/poolhouse", set()),
        ("clients/python/poolhouse_client", set()),
        ("service/poolhouse_service", PUBLIC | DOOR),
        ("clients/cli/poolhouse_cli", PUBLIC | DOOR),
    ],
)
def test_a_package_imports_only_what_it_may(folder, allowed):
    others = [(file, name) for file, name in imports(folder) if name not in allowed]
    assert [
        (file, name) for file, name in others if name.split(".")[0] not in (BRIDGES.get(file), Path(folder).name)
    ] == []


def test_the_door_is_no_wider_than_its_use():
    used = {
        name for folder in ("service/poolhouse_service", "clients/cli/poolhouse_cli") for _, name in imports(folder)
    }
    assert DOOR - used == set()
