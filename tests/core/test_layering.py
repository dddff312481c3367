"""Who may import whom, read from the source so that lazy imports and Cython count too."""

import re
from importlib.util import resolve_name
from pathlib import Path

import pytest

import poolhouse
from poolhouse import _internal

ROOT = Path(__file__).parents[2]
IMPORT = re.compile(r"^ *(?:from ([\w.]+) c?import (\([^)]*\)|.*)|c?import ([\w.]+))", re.MULTILINE)
PUBLIC = {"poolhouse", *(f"poolhouse.{name}" for name in poolhouse.__all__)}
INTERNAL = {f"poolhouse._internal.{name}" for name in vars(_internal) if not name.startswith("__")}
BRIDGES = {
    "service/poolhouse_service/__main__.py": "poolhouse_cli",
    "clients/cli/poolhouse_cli/serve.py": "poolhouse_service",
    "clients/cli/poolhouse_cli/engine.py": "poolhouse_client",
}
"""The only files that import a package other than the core."""
BASICS = {"_cached", "_checkpoint", "_errors", "_machine", "_types"}
RESTS_ON = {
    "_frameworks": [],
    "_layer": ["_frameworks"],
    "_kernels": ["_layer"],
    "_arrays": ["_kernels"],
    "_downsampling": ["_arrays"],
    "_backward": ["_arrays"],
    "_explaining": ["_backward"],
    "_verifying": ["_explaining", "_files"],
    "_translating": ["_explaining"],
    "_models": ["_verifying", "_translating"],
    "_files": ["_layer"],
    "_imaging": ["_downsampling", "_backward", "_files"],
}
"""A folder of the core may import BASICS, the folders that it rests on, and all that those may import."""


def imports(folder):
    """Yield each file with each of its imports of our packages, as an absolute dotted name."""
    files = [file for pattern in ("*.py", "*.pyx", "*.px[id]") for file in (ROOT / folder).rglob(pattern)]
    assert files
    for file in files:
        place = file.relative_to(ROOT).as_posix()
        package = ".".join(re.search(r"poolhouse.*", place)[0].split("/")[:-1])
        package = "poolhouse._kernels" if file.suffix == ".pxi" else package  # that is where they are included
        for source, names, module in IMPORT.findall(re.sub(r'(?s)""".*?"""|#[^\n]*', "", file.read_text())):
            for name in [module] if module else re.findall(r"(\w+)(?: as \w+)?", names):
                dotted = module or f"{resolve_name(source, package)}.{name}"
                if dotted.startswith("poolhouse"):
                    yield place, dotted


def below(folder):
    return {folder, *(lower for one in RESTS_ON[folder] for lower in below(one))}


@pytest.mark.parametrize(
    ("folder", "allowed"),
    [
        ("core/poolhouse", set()),
        ("clients/python/poolhouse_client", set()),
        ("service/poolhouse_service", PUBLIC | INTERNAL),
        ("clients/cli/poolhouse_cli", PUBLIC | INTERNAL),
    ],
)
def test_a_package_imports_only_what_it_may(folder, allowed):
    others = [(file, name) for file, name in imports(folder) if name not in allowed]
    assert [
        (file, name) for file, name in others if name.split(".")[0] not in (BRIDGES.get(file), Path(folder).name)
    ] == []


def test_every_folder_of_the_core_has_its_place():
    assert {file.parent.name for file in ROOT.glob("core/poolhouse/*/__init__.py")} == RESTS_ON.keys()


@pytest.mark.parametrize("folder", RESTS_ON)
def test_a_folder_of_the_core_imports_only_those_below_it(folder):
    found, allowed = list(imports(f"core/poolhouse/{folder}")), BASICS | below(folder)
    assert found and [(file, name) for file, name in found if name.split(".")[1] not in allowed] == []


def test_the_basics_import_only_each_other():
    used = {name.split(".")[1] for file, name in imports("core/poolhouse") if Path(file).stem in BASICS}
    assert used and used <= BASICS


def test_nothing_is_internal_that_is_not_used():
    used = {
        name for folder in ("service/poolhouse_service", "clients/cli/poolhouse_cli") for _, name in imports(folder)
    }
    assert INTERNAL - used == set()
