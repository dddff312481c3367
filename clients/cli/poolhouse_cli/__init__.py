"""The `poolhouse` command. No Python name here is public."""

import importlib.metadata
import sys

from poolhouse import PoolError
from poolhouse._door import Params, unknown_name

from . import audit, compare, downsample, pool, porting, pyramid, vectors
from .flags import Parser, tidied


def _run(words: list[str]) -> int:
    summary = "Pooling as TensorFlow, TFLite, QNNPACK, PyTorch, ONNX and TOSA each compute it."
    parser = Parser(prog="poolhouse", description=summary)
    parser.add_argument("--version", action="version", version=importlib.metadata.version("poolhouse"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    about_flags = "Each flag is also a POOLHOUSE_* variable."
    server = commands.add_parser("serve", help="run the service", description=about_flags)
    if "serve" in words:
        from . import serve  # noqa: PLC0415 - no other command should wait for the web stack to load

        serve.add_flags(server)
    for module in (pool, downsample, pyramid, audit, vectors, compare, porting):
        module.add_commands(commands)
    args, unknown = parser.parse_known_args(tidied(words))
    if unknown and unknown[0].startswith("--") and "op" in args:
        raise unknown_name(unknown[0][2:].partition("=")[0].replace("-", "_"), list(Params.model_fields))
    if unknown:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    return args.run(args) or 0


def main() -> int:
    try:
        return _run(sys.argv[1:])
    except KeyboardInterrupt:
        return 130
    except (PoolError, OSError, MemoryError) as error:
        where = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else error
        line = "".join(letter if letter.isprintable() else " " for letter in str(where) or "out of memory")
        print(f"poolhouse: error: {line}", file=sys.stderr)
        return 2 if isinstance(error, PoolError) else 1
