"""`poolhouse vectors DIR`."""

import argparse
import re
from pathlib import Path
from typing import Any

from poolhouse import PoolError
from poolhouse._internal import MODEL_FILE, VectorsAnswer, checked, files, manifests, read_model

from . import flags
from .engine import add_url, engine
from .text import show
from .verdicts import coverage_lines

_UNPOOLS = "It is an unpool, and vectors are made only for pooling."


def _write(args: argparse.Namespace, layer: dict[str, Any], folder: Path, prefix: str) -> list[str]:
    shape, dtype = layer["input"]["shape"], layer["input"]["dtype"]
    params = checked(layer["params"]).stated
    options = {"count": args.count, "seed": args.seed, "backward": args.backward}
    with engine(args.url) as library:  # opened for each layer, so that a service's refusal skips only that layer
        answer: VectorsAnswer = library.vectors(shape, dtype, **options, **params)
        resolved = library.output_shape(shape, dtype, **params)["params"]
    origin: manifests.Origin = {"params": params, "resolved": resolved, "count": args.count, "seed": args.seed}
    answer["notes"] = [*layer.get("notes", []), *answer["notes"]]
    folder.mkdir(exist_ok=True)
    manifests.write_vectors(folder, answer, origin, args.format, prefix)
    return coverage_lines(answer, resolved["data_format"])


def _from_flags(args: argparse.Namespace, draft: Path) -> list[str]:
    described = {"shape": flags.values(args, ["shape"])["shape"], "dtype": args.dtype or "float32"}
    first, *rest = _write(args, {"input": described, "params": flags.values(args)}, draft, "poolhouse")
    return [f"{args.folder}: {first}", *rest]


def _sized(layer: dict[str, Any]) -> dict[str, Any]:
    sizes = dict(zip(layer["params"]["data_format"], layer["input"]["shape"], strict=True))
    unknown = [letter for letter, size in sizes.items() if size is None]
    if others := [letter for letter in unknown if letter != "N"]:
        raise PoolError("model", f"The model leaves the size of {' and '.join(others)} open; use --shape and flags.")
    shape = [1 if size is None else size for size in sizes.values()]
    notes = ["The model leaves the batch open; it is 1 here."] if unknown else []
    return layer | {"input": layer["input"] | {"shape": shape}, "notes": [*layer["notes"], *notes]}


def _from_model(args: argparse.Namespace, draft: Path) -> tuple[list[str], bool]:
    """Return what to print, and whether every layer has vectors."""
    flags.refuse_layer(args, "--model, which states its own layers")
    model = read_model(args.model)
    written, skipped, lines = [], model.skipped, []
    for at, (_, layer) in enumerate(model.layers):
        folder = f"{at:03}_{re.sub('[^A-Za-z0-9]+', '_', layer['name'])[-48:].strip('_') or 'layer'}"
        try:
            first, *rest = _write(args, _sized({**layer}), draft / folder, f"poolhouse_{at:03}")
        except PoolError as error:
            if error.parameter in ("url", "Authorization"):  # the service cannot be asked about any layer
                raise
            skipped.append({"name": layer["name"], "operator": layer["operator"], "reason": str(error)})
        else:
            written.append({"name": layer["name"], "operator": layer["operator"], "folder": folder})
            lines += [f"{args.folder / folder}: {first}", *rest, ""]
    for _, layer in model.unpools:
        skipped.append({"name": layer["name"], "operator": layer["operator"], "reason": _UNPOOLS})
    reasons = [f"Skipped {one['name']} ({one['operator']}): {one['reason']}" for one in skipped]
    if not written:
        raise PoolError("model", " ".join(["model has no pooling layer to make vectors for.", *reasons[:3]]))
    manifests.write_manifest(draft, {"layers": written, "skipped": skipped})
    return [*lines, *reasons, f"Layers: {len(written)} written, {len(skipped)} skipped."], not skipped


def _run(args: argparse.Namespace) -> int:
    args.format = flags.names(args, "format", manifests.VECTOR_FORMATS) or list(manifests.VECTOR_FORMATS)
    with files.staged_folder(args.folder, manifests.check_replaceable) as draft:
        lines, is_whole = _from_model(args, draft) if args.model else (_from_flags(args, draft), True)
    show(lines)
    return int(not is_whole)


def add_commands(commands: Any) -> None:
    summary = "test vectors that expose the faults of a pooling block"
    parser = flags.add_command(commands, "vectors", summary, _run)
    parser.add_argument("folder", metavar="DIR", type=flags.path, help="new, empty, or holding only earlier vectors")
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--shape", help="the input's, as in 1,8,8,4")
    source.add_argument("--model", type=flags.path, metavar="FILE", help=f"every pooling layer of {MODEL_FILE}")
    parser.add_argument("--dtype", help="the input's (default: float32)")
    parser.add_argument("--backward", action="store_true", help="for a kernel that computes the layer's gradient")
    parser.add_argument("--count", type=int, help="the most cases (default: as many as it takes)")
    parser.add_argument("--seed", type=int, default=0, help="of the noise (default: 0)")
    parser.add_argument("--format", action="append", help="npy, bin, hex or c; or several, as in hex,c (default: all)")
    add_url(parser)
    flags.add_parameters(parser)
