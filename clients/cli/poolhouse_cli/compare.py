"""The command `poolhouse compare`, which takes an input file or a folder of vectors."""

import argparse
import functools
from typing import Any, NamedTuple

import poolhouse
from poolhouse import PoolError
from poolhouse._internal import Array, CompareAnswer, Gradient, Unpooling, checked, files, imaging

from . import flags
from .cases import Cases
from .engine import engine
from .inputs import KINDS, add_input, read_input, read_inputs
from .text import show
from .verdicts import dialect_lines, differs, expected_lines


class _Verdict(NamedTuple):
    answer: CompareAnswer
    own: str
    """The request's own runtime."""
    noun: str
    """What was compared."""


def _dump(args: argparse.Namespace, output_type: str, gives_indices: bool) -> tuple[list[Array], bool]:
    """Return the expected values and any indices, and whether the values were decimal text."""
    read_image = functools.partial(imaging.stored_values, max_image_bytes=args.max_image_bytes)
    dtype = args.expected_dtype or output_type
    tensors, is_printed = files.read_dump(args.expected, dtype, args.expected_format, read_image)
    if args.expected_indices:
        if tensors[1:]:
            raise PoolError("expected_indices", f"--expected-indices must be unset, as {args.expected} has indices.")
        tensors.append(files.read_dump(args.expected_indices, "int64", args.expected_format, read_image).tensors[-1])
    if args.check and gives_indices and not tensors[1:]:
        why = f"the layer gives indices and {args.expected} has none"
        raise PoolError("expected_indices", f"--expected-indices is required with --check, as {why}.")
    return tensors, is_printed


def _dialects(args: argparse.Namespace, own: str) -> Any:
    """Return the runtimes to measure. A verdict on a dump is about the request's own, so that one is added."""
    named = flags.values(args, ["dialects"]).get("dialects")
    if not (args.text and args.expected) or named == ["all"]:
        return named
    return [own, *(name for name in named or () if name != own)]


def _of_folder(library: Any, args: argparse.Namespace) -> _Verdict:
    flags.refuse_layer(args, "a folder, whose manifest states the layer")
    for name in ("output_gradient", "indices"):
        if getattr(args, name):
            raise PoolError(name, f"{flags.flag(name)} cannot go with a folder, which holds all the inputs.")
    if not args.expected:
        raise PoolError("expected", "--expected is required with a folder: your block's outputs for its cases.")
    cases = Cases(args.input)
    dump, is_printed = _dump(args, cases.output_type, cases.gives_indices)
    answer = cases.compare(library, dump, is_printed, _dialects(args, cases.runtime))
    return _Verdict(answer, cases.runtime, "gradient" if cases.is_backward else "output")


def _of_file(library: Any, args: argparse.Namespace) -> _Verdict:
    x, keywords = read_input(args, skips_missing=False)  # as no framework does
    params, expected, printed = checked(keywords), None, None
    if args.expected:
        output_type = poolhouse.output_shape(x.shape, x.dtype, **keywords)["dtype"]
        dump, is_printed = _dump(args, output_type, params.return_indices)
        expected = tuple(dump) if dump[1:] else dump[0]
        printed = "both" if is_printed else "input"  # an input file may have been made from a printout
    own = params.runtime.name
    answer = library.compare(x, expected=expected, printed=printed, dialects=_dialects(args, own), **keywords)
    return _Verdict(answer, own, "output")


def _of_two_files(library: Any, args: argparse.Namespace) -> _Verdict:
    """Compare the gradient or the unpooling. A dump lies as the output of that command would."""
    found = read_inputs(args, Unpooling if args.indices else Gradient)
    tensors, keywords = dict(found.inputs), found.keywords | {"dialects": _dialects(args, found.runtime)}
    if args.expected:
        (values, *indices), is_printed = _dump(args, found.operation.tensor_types["output"], gives_indices=False)
        expected = (values, *indices) if indices else found.in_data_format(values)
        keywords |= {"expected": expected, "printed": "both" if is_printed else "input"}
    answer = library.compare(tensors.pop("input"), **tensors, **keywords)
    return _Verdict(answer, found.runtime, "unpooling" if args.indices else "gradient")


def _run(args: argparse.Namespace) -> int:
    if args.expected_indices and not args.expected:
        raise PoolError("expected", "--expected is required with --expected-indices.")
    if args.output_shape is not None and not args.indices:
        raise PoolError("output_shape", "--output-shape needs --indices, as it is the shape that they are unpooled to.")
    of_files = _of_two_files if args.output_gradient or args.indices else _of_file
    with engine(args.url) as library:
        is_vectors = args.input.is_dir() and not imaging.is_store(args.input)
        answer, own, noun = (_of_folder if is_vectors else of_files)(library, args)
    if args.text:
        show(expected_lines(answer, own, noun) if args.expected else dialect_lines(answer))
    else:
        print(files.as_json(answer, indent=2).decode())
    is_different = own not in answer["runtimes"] if args.expected else any(map(differs, answer["dialects"].values()))
    return int(args.check and is_different)


def add_commands(commands: Any) -> None:
    summary = "which dialects agree, and why the others do not; or what is wrong with your own output"
    parser = flags.add_command(commands, "compare", summary, _run)
    add_input(parser, f"{KINDS}; or a folder of `poolhouse vectors`")
    parser.add_argument("--dialects", help="as in tflite,onnx/fused; or all (default: the five frameworks)")
    second = parser.add_mutually_exclusive_group()
    second.add_argument(
        "--output-gradient", type=flags.path, metavar="FILE", help="compare the gradient, for this one of the output"
    )
    second.add_argument("--indices", type=flags.path, metavar="FILE", help="compare unpool, of IN with these indices")
    flags.add_output_shape(parser, "--indices")
    suffixes = ".npy, .npz, .hex, .bin, .h, .txt (decimal) or an image"
    parser.add_argument("--expected", type=flags.path, metavar="FILE", help=f"your own output: {suffixes}")
    parser.add_argument("--expected-indices", type=flags.path, metavar="FILE", help="its indices; a .bin holds int64")
    parser.add_argument("--expected-dtype", help="the type of a dump that states none (default: the output's)")
    parser.add_argument("--expected-format", choices=list(files.DUMP_FORMATS), help="default: by the suffix")
    parser.add_argument("--text", action="store_true", help="print a short verdict, not JSON")
    parser.add_argument("--check", action="store_true", help="exit with 1 on a difference")
