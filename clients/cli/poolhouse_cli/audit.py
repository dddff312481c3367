"""`poolhouse audit`."""

import argparse
import itertools
import sys
from collections import Counter
from pathlib import Path
from typing import Any, cast

from poolhouse._internal import MODEL_FILE, MODEL_FORMATS, Audit, AuditedLayer, StreamedAudit, TargetAnswer

from . import flags
from .audit_text import failure, failure_summary, framework_of, lines
from .engine import add_url, engine
from .text import show_json

_BY_DEFAULT = {one.framework: one.usual_runtime for one in MODEL_FORMATS.values()}
"""Each framework's name maps to the runtime that its users get unless they change a setting."""


def _verdict(target: TargetAnswer) -> dict[str, object]:
    return {name: value for name, value in target.items() if name != "translation"}


def _without_twins(layer: AuditedLayer, added: dict[str, str]) -> AuditedLayer:
    """Leave out each added runtime that would say the same as the one that was named."""
    targets = dict(layer["targets"])  # identical layers share theirs
    for named, usual in added.items():
        # The params of a file of this framework are already its default runtime's, and that may not be `usual`.
        is_beside_the_point = layer["params"]["dialect"] == named and "variant" not in layer["params"]
        if is_beside_the_point or _verdict(targets[named]) == _verdict(targets[usual]):
            del targets[usual]
    return {**layer, "targets": targets}


def _audited(model: Path, to: list[str], url: str | None) -> StreamedAudit:
    """Return the audit. Without a URL, a layer is measured as it is read, so the answer is never all in memory."""
    if url is None:
        return Audit(model, to).answer()
    with engine(url) as service:
        return cast(StreamedAudit, service.audit(model, to=to))


def _run(args: argparse.Namespace) -> int:
    to = flags.names(args, "to") or ["all"]
    is_complete = args.json or "all" in to
    added = {name: usual for name, usual in _BY_DEFAULT.items() if name in to and usual not in to and not is_complete}
    answer = _audited(args.model, [*to, *added.values()], args.url)
    failures: Counter[tuple[str, str]] = Counter()

    def judged(layer: AuditedLayer) -> AuditedLayer:
        asked = (name for name in layer["targets"] if name not in added.values())
        failures.update((why, name) for name in asked if (why := failure(layer, name, framework_of(answer))))
        return _without_twins(layer, added)

    answer["layers"] = map(judged, answer["layers"])
    answer["skipped"], skipped = itertools.tee(answer["skipped"])  # measuring a layer may still add to them
    if args.json:
        show_json(answer)
    else:
        print("\n".join(lines(answer, {*added.values()})))
    failures.update(("skipped", "") for _ in skipped)
    if not (args.check and failures):
        return 0
    print(failure_summary(failures), file=sys.stderr if args.json else sys.stdout)
    return 1


def add_commands(commands: Any) -> None:
    summary = "which pooling layers of a model change in another runtime, and what to write instead"
    parser = flags.add_command(commands, "audit", summary, _run)
    parser.add_argument("model", type=flags.path, help=MODEL_FILE)
    parser.add_argument("--to", action="append", metavar="RUNTIMES", help="as in onnx or tosa,pytorch (default: all)")
    parser.add_argument("--json", action="store_true", help="print everything, with the snippets")
    check = "exit with 1 if a layer is skipped, or a runtime changes one or cannot run it"
    parser.add_argument("--check", action="store_true", help=check)
    add_url(parser)
