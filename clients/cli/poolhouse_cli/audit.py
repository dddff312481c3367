"""`poolhouse audit`."""

import argparse
from pathlib import Path
from typing import Any

from poolhouse._door import files

from .audit_text import lines
from .engine import add_url, engine

_BY_DEFAULT = {"onnx": "onnx/fused"}
"""For a bare name, the runtime that its users get unless they change a setting."""


def _verdict(target: dict[str, Any]) -> Any:
    return {name: value for name, value in target.items() if name != "translation"}


def _drop_if_alike(answer: dict[str, Any], named: str, added: str) -> None:
    for layer in answer["layers"]:
        # The params of a file of this framework are already its default runtime's, and that may not be `added`.
        is_beside_the_point = layer["params"]["dialect"] == named and "variant" not in layer["params"]
        if is_beside_the_point or _verdict(layer["targets"][named]) == _verdict(layer["targets"][added]):
            del layer["targets"][added]


def _passes(target: dict[str, Any]) -> bool:
    """A translation that is refused in the name of `to` is one that the runtime has no operator for."""
    return bool(target.get("exact")) and target["translation"].get("parameter") != "to"


def _run(args: argparse.Namespace) -> int:
    to = [name.strip().lower() for names in args.to or ["all"] for name in names.split(",")]
    is_complete = args.json or "all" in to
    added = {name: usual for name, usual in _BY_DEFAULT.items() if name in to and usual not in to and not is_complete}
    with engine(args.url) as library:
        answer = library.audit(args.model, to=[*to, *added.values()])
    for named, usual in added.items():
        _drop_if_alike(answer, named, usual)
    print(files.as_json(answer, indent=2).decode() if args.json else "\n".join(lines(answer, {*added.values()})))
    asked = [one for layer in answer["layers"] for name, one in layer["targets"].items() if name not in added.values()]
    return int(args.check and not all(map(_passes, asked)))


def add_commands(commands: Any) -> None:
    summary = "which pooling layers of a model change in another runtime, and what to write instead"
    parser = commands.add_parser("audit", help=summary, description=summary)
    parser.set_defaults(run=_run)
    parser.add_argument("model", type=Path, help="a .tflite or .onnx file")
    parser.add_argument("--to", action="append", metavar="RUNTIMES", help="as in onnx or tosa,pytorch (default: all)")
    parser.add_argument("--json", action="store_true", help="print everything, with the snippets")
    parser.add_argument(
        "--check", action="store_true", help="exit with 1 if a runtime changes a layer, or cannot run it"
    )
    add_url(parser)
