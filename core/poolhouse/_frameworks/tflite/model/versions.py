"""The version that the converter gives an operator, and the first release of the runtime that has it."""

from ...graph import Edge
from ...unrolling import Step

Release = tuple[int, ...]

_BY_TYPE: dict[str, dict[str, tuple[int, ...]]] = {
    "ABS": {"": (1, 1, 13)},
    "ADD": {"": (1, 1, 5), "int8": (2, 1, 14), "int64": (4, 2, 6)},
    "AVERAGE_POOL_2D": {"": (1, 1, 5), "int8": (2, 1, 14), "int16": (3, 2, 3)},
    "CAST": {"": (1, 1, 5), "int8": (3, 2, 8), "uint16": (4, 2, 9), "float16": (5, 2, 12), "float64": (5, 2, 12)},
    "DEQUANTIZE": {"": (1, 1, 13, 1), "int8": (2, 1, 14), "int16": (3, 1, 15)},
    "DIV": {"": (1, 1, 6)},
    "EXPAND_DIMS": {"": (1, 1, 10)},
    "FLOOR": {"": (1, 1, 9)},
    "GATHER": {"": (1, 1, 6), "int8": (2, 1, 14), "int16": (4, 2, 4)},
    "L2_POOL_2D": {"": (1, 1, 5)},
    "MAXIMUM": {"": (1, 1, 14), "int8": (2, 1, 14), "int16": (4, 2, 3)},
    "MAX_POOL_2D": {"": (1, 1, 5), "int8": (2, 1, 14), "int16": (3, 2, 3)},
    "MEAN": {"": (1, 1, 6), "int8": (2, 1, 14), "int16": (3, 2, 4)},
    "MINIMUM": {"": (1, 1, 14), "int8": (2, 1, 14), "int16": (4, 2, 3)},
    "MUL": {"": (1, 1, 5), "int8": (2, 1, 14), "int16": (4, 2, 3), "int64": (5, 2, 6)},
    "NEG": {"": (1, 1, 9)},
    "PAD": {"": (1, 1, 5), "int8": (2, 1, 14), "int16": (3, 2, 4)},
    "PADV2": {"": (1, 1, 9), "int8": (2, 1, 14), "int16": (3, 2, 4)},
    "POW": {"": (1, 1, 10)},
    "QUANTIZE": {"": (1, 1, 14), "int16": (2, 1, 15)},
    "RESHAPE": {"": (1, 1, 5)},
    "ROUND": {"": (1, 1, 14)},
    "SQUEEZE": {"": (1, 1, 6)},
    "STRIDED_SLICE": {"": (1, 1, 6), "int8": (2, 1, 14)},
    "SUM": {"": (1, 1, 10), "int8": (2, 1, 15)},
    "TRANSPOSE": {"": (1, 1, 6), "int8": (2, 1, 14), "int16": (5, 2, 4)},
}
"""For each type, and for any other under "", the version and then the numbers of the release."""
_ENLARGING_MUL = 3, 1, 15


def version_of(step: Step, edges: list[Edge]) -> tuple[int, Release]:
    """Return the version of a step's operator, and the release that it needs. No step has more than four axes.

    `edges` has the graph's input, and then the result of each step.
    """
    first = step.inputs[0]
    versions, in_type = (
        _BY_TYPE[step.operator],
        edges[first].dtype if isinstance(first, int) else first.values.dtype.name,
    )
    types = {"CAST": [in_type, step.result.dtype], "QUANTIZE": [step.result.dtype]}.get(step.operator, [in_type])
    needs = [versions.get(one, versions[""]) for one in types]
    tensors = [*(edges[one] if isinstance(one, int) else one for one in step.inputs), step.result]
    scales = [one.quantization.scale for one in tensors if one.quantization]
    if step.operator == "MUL" and len(scales) == 3 and scales[0] * scales[1] >= scales[2]:
        needs.append(_ENLARGING_MUL)
    version, *release = max(needs)
    return version, (*release, 0)[:3]
