"""Put the answers of `compare` and `vectors` into words."""

import math

from poolhouse._internal import CompareAnswer, DialectRefusal, DialectResult, VectorsAnswer

from .text import counted

_MOST_SLIPS = 3


def coverage_lines(answer: VectorsAnswer, layout: str) -> list[str]:
    (cases, *shape), outputs = answer["inputs"].shape, answer["outputs"]
    beside = (
        f" and output gradients {list(answer['output_gradients'].shape[1:])}" if "output_gradients" in answer else ""
    )
    sizes = f"{answer['inputs'].dtype.name} {shape}{beside} to {outputs.dtype.name} {list(outputs.shape[1:])}"
    lines = [f"{counted(cases, 'case')}, {sizes}, in the order {layout}.", *answer["notes"]]
    lines.append(f"Caught: {', '.join(answer['catches']) or 'nothing'}.")
    misses = [f"  {cause}: {reason}" for cause, reason in answer["misses"].items()]
    return [*lines, "Not caught:", *misses] if misses else lines


def differs(result: DialectResult | DialectRefusal) -> bool:
    """Return whether the dialect gives another answer.

    A refusal of the layer is not a difference. A refusal of unpool's indices is, as they mean other cells there.
    """
    if "refused" in result:
        return result["parameter"] == "indices"
    return result["differences"] != 0 or bool(result["causes"])


def _gap(result: DialectResult) -> str:
    if result["max_difference"] is None:
        return f"the shapes differ, and it gives {result['shape']}"
    if not result["differences"]:
        return "the values are the same, but not their indices or their type"
    count, first = result["differences"], result["first_difference"]
    cells = "1 cell differs" if count == 1 else f"{count} cells differ"
    largest = float(result["max_difference"])
    size = "with a NaN on one side" if math.isnan(largest) else f"by at most {largest:.6g}"
    return f"{cells}, {size}, first at {first}"


def dialect_lines(answer: CompareAnswer) -> list[str]:
    lines = [f"Against {answer['reference']}:"]
    for name, result in answer["dialects"].items():
        if "refused" in result:
            lines.append(f"  {name} refuses: {result['refused']}")
        elif differs(result):
            lines.append(f"  {name}: {_gap(result)}.")
            lines += [f"    {one['cause']}: {one['detail']}" for one in result["causes"]]
        else:
            lines.append(f"  {name}: the same.")
    return lines


def expected_lines(answer: CompareAnswer, own: str, noun: str) -> list[str]:
    """Return the verdict on a dump. `own` is the request's runtime, which must be among the answer's dialects.

    `noun` is what the dump holds, such as `output` or `gradient`.
    """
    if own in answer["runtimes"]:
        caveat = "" if own in answer["bit_for_bit"] else ", but not bit for bit"
        return [f"PASS: this is the {noun} of {own}{caveat}.", *answer["notes"]]
    result = answer["dialects"][own]
    assert "refused" not in result  # or the request itself would have been refused
    lines = [f"FAIL against {own}: {_gap(result)}."]
    if answer["runtimes"]:
        lines.append(f"It is the {noun} of {', '.join(answer['runtimes'])}.")
    for at, slip in enumerate(answer["slips"][:_MOST_SLIPS]):
        where = "" if slip["dialect"] == own else f", in {slip['dialect']}"
        lines.append(f"{'Or' if at else 'Cause'}: {slip['cause']}{where}: {slip['detail']}.")
    if others := [slip["cause"] for slip in answer["slips"][_MOST_SLIPS:]]:
        lines.append(f"Or: {'; '.join(others)}. Run it without --text to see their details.")
    if not (answer["slips"] or answer["pattern"]):
        lines += [f"Cause: {one['cause']}: {one['detail']}" for one in result["causes"]]
    if answer["pattern"]:
        lines += [
            "No known fault gives it. These clues may help you find it:",
            *(f"  {sentence}" for sentence in answer["pattern"]),
        ]
    return [*lines, *answer["notes"]]
