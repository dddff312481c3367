"""`poolhouse diff SOURCE PORT`."""

import argparse
from collections.abc import Iterator
from typing import Any

from poolhouse._internal import MODEL_FILE, DiffAnswer, LayerPair

from . import flags
from .engine import add_url, engine
from .layer_text import description_of, difference_of, line, name_of
from .text import printable, show_json


def _pair_lines(pair: LayerPair, label: str, indent: int) -> Iterator[str]:
    """Yield one line for an exact pair. Any other has a line for each layer, for each cause and for each note."""
    source, port = pair["source"], pair["port"]
    names = name_of(source) if source["name"] == port["name"] else f"{name_of(source)} -> {name_of(port)}"
    if pair["exact"]:
        verdict = "exact" if pair["same_quantization"] else "exact, apart from quantization"
        yield line(f"{names}: {verdict} ({description_of(port)})", indent, label)
        return
    yield line(f"{names}: {difference_of(port, pair, (one['cause'] for one in pair['causes']))}", indent, label)
    yield line(f"source: {description_of(source)}", indent)
    yield line(f"port:   {description_of(port)}", indent)
    for cause in pair["causes"]:
        yield line(f"{cause['cause']}: {cause['detail']}", indent)
    for note in pair["notes"]:
        yield line(f"note: {note}", indent)


def _lines(answer: DiffAnswer) -> Iterator[str]:
    indent = len(str(len(answer["pairs"]))) + 2
    for number, pair in enumerate(answer["pairs"], 1):
        yield from _pair_lines(pair, f"{number}.", indent)
    for heading, layers in (("unpaired", answer["unpaired"]), ("skipped", answer["skipped"])):
        for layer in layers:
            yield line(f"{heading} in the {layer['file']}: {name_of(layer)}: {layer['operator']}: {layer['reason']}")
    if answer["pairs"] or answer["unpaired"] or answer["skipped"]:
        yield ""
    yield printable(answer["summary"])  # on one line, however long, for `tail -n 1`


def _run(args: argparse.Namespace) -> int:
    with engine(args.url) as library:
        answer: DiffAnswer = library.diff(args.source, args.port)
    if args.json:
        show_json(answer)
    else:
        print("\n".join(_lines(answer)))
    return int(args.check and not answer["exact"])


def add_commands(commands: Any) -> None:
    summary = "whether the pooling layers of a port give the answers of its source, and why not"
    parser = flags.add_command(commands, "diff", summary, _run)
    parser.add_argument(
        "source", metavar="SOURCE", type=flags.path, help=f"the model whose answers are wanted: {MODEL_FILE}"
    )
    parser.add_argument("port", metavar="PORT", type=flags.path, help="the model that should give those answers")
    check = "exit with 1 unless every pair is exact, and no layer is unpaired or skipped"
    parser.add_argument("--check", action="store_true", help=check)
    parser.add_argument("--json", action="store_true", help="print everything")
    add_url(parser)
