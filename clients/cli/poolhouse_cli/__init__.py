"""The `poolhouse` command. No Python name here is public."""

import argparse
import importlib.metadata
import io
import signal
import sys
from pathlib import Path

from poolhouse import PoolError
from poolhouse._internal import files, unknown_name

from . import audit, compare, diff, fix, operations, porting, vectors
from .flags import Parser, tidied

_ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def _say(kind: str, text: str) -> None:
    line = "".join(letter if letter.isprintable() else " " for letter in text)
    print(f"poolhouse: {kind}: {line}", file=sys.stderr)


def _interrupt(number: int, frame: object) -> None:
    """Begin to end the command. Further signals are ignored, as they would cut the cleanup short."""
    for other in _ENDING_SIGNALS:
        signal.signal(other, signal.SIG_IGN)
    raise KeyboardInterrupt


def _end_cleanly_on_signals() -> None:
    """Have a signal remove the draft. One that is ignored, as under nohup, stays so."""
    for number in _ENDING_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _interrupt)


def _run(words: list[str]) -> int:
    summary = "Pooling as TensorFlow, TFLite, QNNPACK, PyTorch, ONNX, TOSA and OpenVINO each compute it."
    parser = Parser(prog="poolhouse", description=summary)
    parser.add_argument("--version", action="version", version=importlib.metadata.version("poolhouse"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    about_flags = "Each flag is also a POOLHOUSE_* variable."
    server = commands.add_parser("serve", help="run the service", description=about_flags)
    if "serve" in words:
        from . import serve  # noqa: PLC0415 - no other command should wait for the web stack to load

        serve.add_flags(server)
    for module in (operations, audit, diff, fix, vectors, compare, porting):
        module.add_commands(commands)
    args, unknown = parser.parse_known_args(tidied(words), argparse.Namespace(notes=[]))
    if unknown and unknown[0].startswith("--") and "op" in args:
        known = [name for name in vars(args) if name not in ("notes", "run", "input", "second", "output", "folder")]
        raise unknown_name(unknown[0][2:].partition("=")[0].replace("-", "_"), known)
    if unknown:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    status = args.run(args) or 0
    for output in (vars(args).get(name) for name in ("output", "folder")):
        for draft in files.abandoned_drafts(output) if isinstance(output, Path) else ():
            args.notes.append(f"{draft} is the draft of a run that was killed; delete it to get its space back.")
    for note in args.notes:  # only now, so that an error is a single line
        _say("note", note)
    return status


def main() -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name may hold letters that the terminal lacks
    if sys.argv[1:2] != ["serve"]:
        _end_cleanly_on_signals()
    try:
        return _run(sys.argv[1:])
    except KeyboardInterrupt:
        return 130
    except (PoolError, OSError, MemoryError) as error:
        where = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else error
        _say("error", str(where) or "out of memory")
        return 2 if isinstance(error, PoolError) else 1
