"""What each ONNX operator does to the values that pass through it."""

from ...flow import MOST_VISITS, Role

_FIRST, _ALL, _QUANTIZED = slice(1), slice(MOST_VISITS), slice(0, 4, 3)
_MOVING = (
    *("Identity", "Dropout", "Reshape", "Flatten", "Transpose", "Squeeze", "Unsqueeze"),
    *("Expand", "Tile", "DepthToSpace", "SpaceToDepth"),
)
_WEIGHING = (
    *("Conv", "ConvTranspose", "ConvInteger", "DeformConv", "FusedConv", "NhwcConv", "NhwcFusedConv"),
    *("Gemm", "FusedGemm", "MatMul", "MatMulInteger", "MatMulInteger16", "MatMulIntegerToFloat", "MatMulNBits"),
    *("FusedMatMul", "TransposeMatMul", "DynamicQuantizeMatMul", "ConvTransposeWithDynamicPads"),
)
ROLES: dict[str, tuple[Role, slice]] = {
    **dict.fromkeys(_MOVING, (Role.MOVES, _FIRST)),
    "Split": (Role.SPLITS, _FIRST),
    "Concat": (Role.MOVES, _ALL),
    "QLinearConcat": (Role.MOVES, slice(2, 3 * MOST_VISITS, 3)),
    **dict.fromkeys(("Slice", "Gather", "GatherElements"), (Role.PICKS, _FIRST)),
    "GatherND": (Role.GATHERS, _FIRST),
    **dict.fromkeys(("Cast", "CastLike", "Pad"), (Role.ALTERS, _FIRST)),
    "Where": (Role.ALTERS, slice(1, 3)),
    "QLinearWhere": (Role.ALTERS, slice(1, 5, 3)),
    "MaxPool": (Role.MAXIMIZES, _FIRST),
    **dict.fromkeys(("Relu", "Clip"), (Role.CLAMPS, _FIRST)),
    "QuantizeLinear": (Role.QUANTIZES, _FIRST),
    "DequantizeLinear": (Role.DEQUANTIZES, _FIRST),
    **dict.fromkeys(("Add", "Sum", "Mean", "Max", "Min"), (Role.JOINS, _ALL)),
    "QLinearAdd": (Role.JOINS, _QUANTIZED),
    "ReduceSum": (Role.SUMS, _FIRST),
    **dict.fromkeys(("Mul", "Abs"), (Role.MULTIPLIES, _ALL)),
    "QLinearMul": (Role.MULTIPLIES, _QUANTIZED),
    "Div": (Role.DIVIDES, _ALL),
    **dict.fromkeys(("Sub", "Neg", "Pow", "Sqrt", "Reciprocal"), (Role.NORMALIZES, _ALL)),
    **dict.fromkeys(_WEIGHING, (Role.WEIGHS, slice(2))),
    **dict.fromkeys(("QLinearConv", "QLinearMatMul", "QGemm"), (Role.WEIGHS, _QUANTIZED)),
    **dict.fromkeys(("ScatterND", "ScatterElements", "Scatter"), (Role.OTHER, slice(3))),
    "MaxUnpool": (Role.OTHER, slice(2)),
    **dict.fromkeys(("Shape", "Size"), (Role.MEASURES, _FIRST)),
}
"""Each operator has a role, and a slice that picks the inputs whose values it works on."""
OTHER = Role.OTHER, _FIRST
