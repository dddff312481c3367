"""How TOSA names a layer's attributes."""

from typing import Any

from ..._errors import missing_from, shown
from ..._types import is_float
from ..reading import Attributes, Mlir, PoolingOperator, Reader

_NAN_MODES = {"PROPAGATE": False, "1": False, "IGNORE": True, "2": True}
_WIDE_ACCUMULATORS = ("i32", "int32", "f32", "fp32", "float32")


def _zero_points(attributes: Attributes, operator: PoolingOperator) -> dict[str, Any]:
    """Return the operation's own zero points, whatever the types say. It uses no scale, so any will do."""
    given = [attributes.take(name, default=0) for name in ("input_zp", "output_zp")]
    before, after = (one[0] if isinstance(one, list) and len(one) == 1 else one for one in given)
    if type(before) is not int or type(after) is not int:
        raise missing_from("attributes", "one integer each as input_zp and output_zp", given)
    operand = operator.use.operand
    quantization = operand.quantization if operand else None
    if not (quantization or before or after):
        return {}
    scale, declared = quantization or (1.0, before)
    if declared != before:
        operator.warnings.append(f"The input's type has zero point {declared}, but the operation uses {before}.")
    return {"input_scale": scale, "input_zero_point": before, "output_zero_point": after}


def _read(attributes: Attributes, operator: PoolingOperator) -> dict[str, Any]:
    nan_mode, operand = attributes.take("nan_mode", default="PROPAGATE"), operator.use.operand
    if str(nan_mode).upper() not in _NAN_MODES:
        raise missing_from("attributes", "a nan_mode of PROPAGATE or IGNORE", nan_mode)
    if _NAN_MODES[str(nan_mode).upper()] and (operand is None or is_float(operand.dtype)):
        operator.warnings.append("nan_mode is IGNORE, but these params propagate NaN: they hold only without NaN.")
    accumulator = attributes.take("acc_type", default="f32")
    if str(accumulator).lower() not in _WIDE_ACCUMULATORS:
        operator.warnings.append(f"acc_type is {shown(accumulator)}, but these params sum in at least 32 bits.")
    found = {"ksize": attributes.take("kernel"), "strides": attributes.take("stride")}
    found |= _zero_points(attributes, operator) if operator.op == "avg" else {}
    return found | {"explicit_paddings": attributes.take("pad"), "data_format": "NHWC"}


READER = Reader(
    _read,
    Mlir("tosa", requantizes=False),
    r"tosa\.\w+",
    signature=lambda operator: ("input", "input_zp", "output_zp"),
)
