"""The version that the converter gives an operator, and the first release of the runtime that has it."""

from ...unrolling import Step

Release = tuple[int, ...]

_BY_TYPE = {
    **dict.fromkeys(("AVERAGE_POOL_2D", "MAX_POOL_2D"), {"": (1, 1, 5), "int8": (2, 1, 14), "int16": (3, 2, 3)}),
    **dict.fromkeys(("MAXIMUM", "MINIMUM"), {"": (1, 1, 14), "int8": (2, 1, 14), "int16": (4, 2, 3)}),
    **dict.fromkeys(("L2_POOL_2D", "RESHAPE"), {"": (1, 1, 5)}),
    **dict.fromkeys(("DIV", "SQUEEZE"), {"": (1, 1, 6)}),
    **dict.fromkeys(("FLOOR", "NEG"), {"": (1, 1, 9)}),
    **dict.fromkeys(("EXPAND_DIMS", "POW"), {"": (1, 1, 10)}),
    "ABS": {"": (1, 1, 13)},
    "ADD": {"": (1, 1, 5), "int8": (2, 1, 14), "int64": (4, 2, 6)},
    "CAST": {"": (1, 1, 5), "int8": (3, 2, 8), "uint16": (4, 2, 9), "float16": (5, 2, 12), "float64": (5, 2, 12)},
    "DEQUANTIZE": {"": (1, 1, 13, 1), "int8": (2, 1, 14), "int16": (3, 1, 15)},
    "GATHER": {"": (1, 1, 6), "int8": (2, 1, 14), "int16": (4, 2, 4)},
    "MEAN": {"": (1, 1, 6), "int8": (2, 1, 14), "int16": (3, 2, 4)},
    "MUL": {"": (1, 1, 5), "int8": (2, 1, 14), "int16": (4, 2, 3), "int64": (5, 2, 6)},
    "PAD": {"": (1, 1, 5), "int8": (2, 1, 14), "int16": (3, 2, 4)},
    "PADV2": {"": (1, 1, 9), "int8": (2, 1, 14), "int16": (3, 2, 4)},
    "QUANTIZE": {"": (1, 1, 14), "int16": (2, 1, 15)},
    "ROUND": {"": (1, 1, 14)},
    "STRIDED_SLICE": {"": (1, 1, 6), "int8": (2, 1, 14)},
    "SUM": {"": (1, 1, 10), "int8": (2, 1, 15)},
    "TRANSPOSE": {"": (1, 1, 6), "int8": (2, 1, 14), "int16": (5, 2, 4)},
}  # fmt: skip
"""For each type, and for any other under "", the version and then the numbers of the release."""


def version_of(step: Step, in_type: str) -> tuple[int, Release]:
    """Return the version of a step's operator, and the release that it needs. No step has more than four axes."""
    versions, out_type = _BY_TYPE[step.operator], step.result.dtype
    types = {"CAST": [in_type, out_type], "QUANTIZE": [out_type]}.get(step.operator, [in_type])
    version, *release = max(versions.get(one, versions[""]) for one in types)
    return version, (*release, 0)[:3]
