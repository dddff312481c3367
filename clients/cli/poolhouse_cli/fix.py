"""`poolhouse fix PORT OUT --like SOURCE`."""

import argparse
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from poolhouse import PoolError
from poolhouse._internal import (
    MODEL_FILE,
    FixAnswer,
    LayerChange,
    LeftLayer,
    content_of,
    files,
    format_of,
    refusal,
    renaming,
)

from . import flags
from .engine import add_url, engine
from .external_data import copy_external_data, is_same_file, refuse_to_replace
from .layer_text import chain_of, line, name_of
from .text import counted, printable, show_json


def _check_suffix(port: Path, output: Path) -> None:
    with renaming(model="port"):
        kind = format_of(content_of(port))
    if kind.rewriter and output.suffix.lower() != f".{kind.suffix}":  # `fix` refuses any other port
        raise refusal("OUT", f"a .{kind.suffix} file, as PORT is", output.name)


def _protect_source(library: Any, source: Path, output: Path) -> None:
    """Refuse an OUT that is the source, or that holds its weights."""
    if is_same_file(output, source):
        raise PoolError("OUT", f"OUT must not be SOURCE, which it would destroy; both are {source}.")
    if not output.exists():
        return
    with renaming(model="like"):
        content = content_of(source)
        is_rewritable = format_of(content).rewriter
    # Only `fix` lists a model's external data. It is asked only about a source in which this name occurs.
    names = (re.escape(bytes(Path(path.name))) for path in {output, output.resolve()})
    if is_rewritable and any(re.search(name, content) for name in names):
        with renaming(port="like"):
            refuse_to_replace(output, source, library.fix(source, like=source)["external_data"])


def _change_lines(change: LayerChange, label: str, indent: int) -> Iterator[str]:
    result = "now exact" if change["exact"] else "now closer"
    yield line(f"{name_of(change)}: {result}", indent, label)
    for cause in change["causes"]:
        yield line(f"the fault was {cause['cause']}: {cause['detail']}", indent)
    size = f"{counted(len(change['operators']), 'operator')} in place of {change['former_operator_count']}"
    floats = "in floats" if change["uses_floats"] else "in integers"
    yield line(f"written as {chain_of(change['operators'])} ({size}, {floats})", indent)
    for note in change["notes"]:
        yield line(f"note: {note}", indent)


def _left_line(layer: LeftLayer) -> str:
    amount = "no bound is known"
    if bound := layer["bound"]:
        terms = [f"{bound['absolute']:.3g}"] if bound["absolute"] or not bound["relative"] else []
        terms += [f"{bound['relative']:.3g} of the largest input"] if bound["relative"] else []
        amount = f"off by at most {' plus '.join(terms)}"
    return line(f"left in the {layer['file']}: {name_of(layer)}: {layer['operator']}, {amount}: {layer['reason']}")


def _lines(answer: FixAnswer) -> Iterator[str]:
    indent = len(str(len(answer["changes"]))) + 2
    for number, change in enumerate(answer["changes"], 1):
        yield from _change_lines(change, f"{number}.", indent)
    yield from map(_left_line, answer["left"])
    if answer["changes"] or answer["left"]:
        yield ""


def _summary(answer: FixAnswer, output: Path, copies: int, is_mended: bool) -> str:
    changes, left = len(answer["changes"]), len(answer["left"])
    wrote = f"Wrote {output}" + (f" and {counted(copies, 'file')} of external data" if copies else "")
    wrote += f", with {counted(changes, 'layer') if changes else 'no layer'} changed"
    if not left:
        return f"{wrote}; no difference is left."
    if is_mended:
        return f"{wrote}; only bounded rounding is left, in {counted(left, 'layer')}."
    return f"{wrote}, but {counted(left, 'layer')} may still differ from the source."


def _run(args: argparse.Namespace) -> int:
    _check_suffix(args.port, args.output)
    with files.staged_file(args.output, "OUT") as draft, engine(args.url) as library:
        _protect_source(library, args.like, args.output)
        answer: FixAnswer = library.fix(args.port, like=args.like, integer_only=args.integer_only)
        refuse_to_replace(args.output, args.port, answer["external_data"])
        copies = copy_external_data(answer["external_data"], args.port, args.output, draft.parent)
        draft.write_bytes(answer["model"])
    is_mended = all(args.integer_only and layer["bound"] for layer in answer["left"])
    summary = printable(_summary(answer, args.output, copies, is_mended))
    if not args.json:
        print("\n".join([*_lines(answer), summary]))
    else:
        show_json({name: value for name, value in answer.items() if name != "model"})
        if not is_mended:
            print(summary, file=sys.stderr)
    return int(not is_mended)


def add_commands(commands: Any) -> None:
    summary = "rewrite the pooling of a port, so that it gives the answers of its source"
    parser = flags.add_command(commands, "fix", summary, _run)
    parser.epilog = "If a difference is left, OUT is still written, and the exit status is 1."
    parser.add_argument("port", metavar="PORT", type=flags.path, help="a .tflite or .onnx file")
    parser.add_argument(
        "output", metavar="OUT", type=flags.path, help="the fixed model, of the same kind; it may be PORT"
    )
    about_source = f"the model whose answers are wanted: {MODEL_FILE}"
    parser.add_argument("--like", required=True, metavar="SOURCE", type=flags.path, help=about_source)
    about_integers = "write no float operator, and accept rounding that has a bound"
    parser.add_argument("--integer-only", action="store_true", help=about_integers)
    parser.add_argument("--json", action="store_true", help="print everything but the model")
    add_url(parser)
