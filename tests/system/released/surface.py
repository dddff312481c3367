"""What programs may rely on, as facts about each public thing. Run as a module, it records HEAD as a release."""

import importlib
import inspect
import json
import re
import subprocess
import typing
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from tests.servers import POOLHOUSE, ROOT, Server

SURFACES = Path(__file__).with_name("surfaces")
PACKAGES = ("poolhouse", "poolhouse_client")
SPECIAL_METHODS = ("__init__", "__enter__", "__exit__", "__aenter__", "__aexit__")
OUTSIDE_OPENAPI = (
    "GET /",
    "GET /docs",
    "GET /openapi.json",
    "GET /v2/models/pool/versions/1",
    "GET /v2/models/pool/versions/1/ready",
    "POST /v2/models/pool/versions/1/infer",
)


def _signature(function):
    yield "async" if inspect.iscoroutinefunction(function) else "blocking"
    parameters = [one for one in inspect.signature(function).parameters.values() if one.name != "self"]
    for position, one in enumerate(parameters):
        if one.kind is one.VAR_KEYWORD:
            for keywords in typing.get_args(one.annotation):  # Unpack[a TypedDict]
                yield from (f"takes {name}" for name in keywords.__annotations__)
        elif one.kind is not one.VAR_POSITIONAL:
            if one.kind is not one.KEYWORD_ONLY:
                yield f"takes {one.name} at {position}"
            if one.kind is not one.POSITIONAL_ONLY:
                yield f"takes {one.name}"
            yield f"requires {one.name}" if one.default is one.empty else f"defaults {one.name} to {one.default!r}"


def _class(path, kind, exported):
    bases = [base for base in kind.__mro__[1:-1] if base in exported or base.__module__ == "builtins"]
    members = [name for name in dir(kind) if not name.startswith("_") and not hasattr(Exception, name)]
    yield path, [*(f"is a {base.__name__}" for base in bases), *(f"has {name}" for name in members)]
    for name in (*members, *SPECIAL_METHODS):
        if inspect.isfunction(method := getattr(kind, name, None)):
            yield f"{path}.{name}", _signature(method)


def _names():
    for package in map(importlib.import_module, PACKAGES):
        exported = {f"{package.__name__}.{name}": getattr(package, name) for name in package.__all__}
        for path, thing in exported.items():
            if inspect.isclass(thing):
                yield from _class(path, thing, list(exported.values()))
            else:
                yield path, _signature(thing) if callable(thing) else []


def _help(*command):
    return subprocess.check_output([*POOLHOUSE, *command, "--help"], text=True)


def _flags(page):
    usage, _, rest = page.partition("\n\n")
    for entry in re.findall(r"^  (-\S+(?:,? \S+)*)", rest, re.MULTILINE):
        for flag, value in re.findall(r"(?:^|, )(-[\w-]+)( [\[{A-Z])?", entry):
            if value:
                yield f"takes {flag} with a value"
            if value in ("", " ["):
                yield f"takes {flag} alone"
    required = re.sub(r"\[(?:[^\[\]]|\[[^\]]*\])*\]", "", usage)
    yield from (f"requires {flag}" for flag in re.findall(r"--[\w-]+", required))


def _commands():
    page = _help()
    yield "$ poolhouse", _flags(page)
    for command in re.findall(r"^    (\w[\w-]*)", page, re.MULTILINE):
        yield f"$ poolhouse {command}", _flags(_help(command))


def _operation(operation):
    yield f"is called {operation['operationId']}"
    for one in operation.get("parameters", []):
        if one.get("required"):
            yield f"requires {one['name']}"
        yield f"takes {one['name']}"
    yield from (f"reads {media}" for media in operation.get("requestBody", {}).get("content", {}))
    yield from (f"writes {media}" for media in operation["responses"]["200"].get("content", {}))


def _routes(http):
    for path, methods in http.get("/openapi.json").json()["paths"].items():
        for method, operation in methods.items():
            yield f"{method.upper()} {path}", _operation(operation)
    for route in OUTSIDE_OPENAPI:
        if http.request(*route.split()).status_code not in (404, 405):
            yield route, []


def _metrics(http):
    for family in text_string_to_metric_families(http.get("/metrics").text):
        if family.name.startswith("poolhouse_") and not family.name.endswith("_created"):
            labels = [f"has the label {label}" for sample in family.samples for label in sample.labels]
            yield f"metric {family.name}", [f"is a {family.type}", *labels]


def of_today(server):
    things = [*_names(), *_commands(), *_routes(server.http), *_metrics(server.http)]
    return {thing: sorted(set(facts)) for thing, facts in things}


def documented(things, commit):
    """Keep what the user docs of that commit name. Users catch errors, and no doc shows how to make one."""
    pages = ["README.md", "docs/*.md", ":!docs/internals.md"]
    docs = subprocess.check_output(["git", "grep", "-h", "", commit, "--", *pages], cwd=ROOT, text=True)
    words = set(re.findall(r"\w+", re.sub(r"(?<=\w)-(?=\w)", "_", docs) + docs))

    def is_named(name):
        last = re.split(r"[ ./]", name)[-1].strip("-{}").replace("-", "_")
        return last.startswith("__") or not last or {last, f"{last}_total"} & words

    def is_promised(fact):
        verb, name, *_ = [*fact.split(), ""]
        return verb not in ("takes", "has", "defaults") or is_named(name)

    kept = [thing for thing in things if is_named(thing) and not thing.endswith("Error.__init__")]
    return {thing: [fact for fact in things[thing] if is_promised(fact) or " at " in fact] for thing in kept}


def record(things, commit):
    lines = [f"  {json.dumps(thing)}: {json.dumps(facts)}" for thing, facts in documented(things, commit).items()]
    (SURFACES / f"{commit}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def breaks(released, today):
    """Anything may be added but a requirement, and only a requirement may go."""
    found = [f"{thing} is gone" for thing in released if thing not in today]
    for thing in released.keys() & today.keys():
        lost, new = set(released[thing]) - set(today[thing]), set(today[thing]) - set(released[thing])
        found += [f"{thing} no longer {fact}" for fact in lost if not fact.startswith("requires ")]
        found += [f"{thing} now {fact}" for fact in new if fact.startswith("requires ")]
    return sorted(found)


if __name__ == "__main__":
    commit = subprocess.check_output(["git", "rev-parse", "--short", "HEAD"], cwd=ROOT, text=True).strip()
    with Server() as running:
        record(of_today(running), commit)
