"""`poolhouse shape`, `explain`, `translate`, `parse` and `info`. Each prints the JSON of its route."""

import argparse
import functools
import json
import re
import sys
from collections.abc import Callable, Mapping
from typing import Any

from poolhouse._internal import Gradient, files, refusal

from . import flags
from .engine import add_url, engine
from .inputs import add_input, read_input, read_inputs

_Question = Callable[[Any, argparse.Namespace], Mapping[str, Any]]


def _shape(library: Any, args: argparse.Namespace) -> Any:
    return library.output_shape(flags.values(args, ["shape"])["shape"], args.dtype, **flags.values(args))


def _translate(library: Any, args: argparse.Namespace) -> Any:
    shape = flags.values(args, ["shape"])["shape"]
    avoid = [name.strip() for names in args.avoid for name in names.split(",")]
    limits = {"integer_only": args.integer_only, "avoid": avoid} if args.integer_only or avoid else {}
    unpooling = {"unpool": args.unpool, **flags.values(args, ["output_shape"])}
    return library.translate(shape, args.dtype, to=args.to, **limits, **unpooling, **flags.values(args))


def _explain(library: Any, args: argparse.Namespace) -> Any:
    if args.output_gradient:
        found = read_inputs(args, Gradient)
        x, keywords = found.inputs["input"], found.keywords | {"output_gradient": found.inputs["output_gradient"]}
    else:
        x, keywords = read_input(args, skips_missing=True)
    return library.explain(x, **flags.values(args, ["index"]), **keywords)


def _parse(library: Any, args: argparse.Namespace) -> Any:
    try:
        attributes = args.attributes and json.loads(args.attributes)
    except (ValueError, RecursionError):
        raise refusal("attributes", "a JSON object", args.attributes) from None
    text = sys.stdin.buffer.read().decode(errors="replace") if args.text == "-" else args.text
    operator = int(args.operator) if re.fullmatch(r"[0-9]{1,9}", args.operator or "") else args.operator
    return library.parse(text, dialect=args.dialect, operator=operator, attributes=attributes)


def _print(question: _Question, args: argparse.Namespace) -> None:
    with engine(args.url) as library:
        answer = question(library, args)
    if getattr(args, "snippet", False):
        print("".join(f"# {line}\n" for line in answer["reasons"] + answer["notes"]) + answer["snippet"], end="")
    else:
        print(files.as_json(answer, indent=2).decode())


def _add_shape(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--shape", required=True, help="the input's, as in 1,112,112,64; ? is an unknown size")
    parser.add_argument("--dtype", default="float32", help="the input's (default: float32)")
    add_url(parser)
    flags.add_parameters(parser)


def add_commands(commands: Any) -> None:
    def command(name: str, summary: str, question: _Question, add_flags: Callable[[Any], None]) -> Any:
        parser = flags.add_command(commands, name, summary, functools.partial(_print, question))
        add_flags(parser)
        return parser

    command("shape", "the output's shape and the padding applied", _shape, _add_shape)
    explain = command("explain", "how one output element, or one cell's gradient, came about", _explain, add_input)
    explain.add_argument("--index", required=True, help="the element, as in 0,1,1,0")
    about_gradient = "explain the gradient of the cell --index of IN, for this gradient of the output"
    explain.add_argument("--output-gradient", type=flags.path, metavar="FILE", help=about_gradient)
    translate = command("translate", "the same layer in another framework", _translate, _add_shape)
    translate.add_argument("--to", required=True, metavar="RUNTIME", help="as in tflite or onnx/fused")
    translate.add_argument("--integer-only", action="store_true", help="write no float operator")
    about_avoiding = "the target's attributes or operators that must not appear, as in ceil_mode,Pad"
    translate.add_argument("--avoid", action="append", default=[], metavar="NAMES", help=about_avoiding)
    translate.add_argument("--unpool", action="store_true", help="write unpool; --shape is that of the pooled values")
    flags.add_output_shape(translate, "--unpool")
    translate.add_argument("--snippet", action="store_true", help="print only the Python code")
    parse = command("parse", "a framework's layer as parameters", _parse, add_url)
    parse.add_argument("text", nargs="?", help="a layer's source, printed form, JSON or MLIR; - for standard input")
    parse.add_argument("--dialect")
    parse.add_argument("--operator", help="as in MaxPool2d")
    parse.add_argument("--attributes", metavar="JSON")
    command("info", "the version, instruction set, threads and limits", lambda library, args: library.info(), add_url)
