"""The library's keyword arguments. The client cannot import the library, so a test keeps the two lists alike."""

from collections.abc import Sequence
from typing import TypedDict

from numpy.typing import DTypeLike


class Keywords(TypedDict, total=False):
    op: str
    """What to compute over each window."""
    dialect: str | None
    """The framework whose answer you want."""
    variant: str | None
    """Which of the framework's own kernels. Default: unfused in onnx, avx2 in pytorch, pool in tflite."""
    as_uint8: bool | None
    """In onnx/fused: int8 is run as uint8, as onnxruntime does inside a model on x86."""
    ksize: int | Sequence[int] | None
    """The window. Required, unless output_size is given."""
    strides: int | Sequence[int] | None
    """The step between windows. Default: ksize; 1 in onnx."""
    dilations: int | Sequence[int] | None
    """The step between a window's taps. Default: 1."""
    padding: str | None
    """Default: EXPLICIT if explicit_paddings is given, else VALID."""
    explicit_paddings: int | Sequence[int] | Sequence[Sequence[int]] | None
    """Cells before and after each axis; in 2-D, [[top, bottom], [left, right]]."""
    ceil_mode: bool | None
    """Round the output size up."""
    count_include_pad: bool | None
    """Padded cells count in the divisor. Default: true in pytorch and qnnpack."""
    divisor_override: int | None
    """A fixed divisor for avg."""
    output_size: int | Sequence[int | None] | None
    """Adaptive pooling to this size; 1 is global pooling, and null in a list keeps that axis."""
    p: float | None
    """The power of lp. Default: 2."""
    return_indices: bool | None
    """Also return where each maximum or minimum was."""
    summation: str | None
    """fast: any accurate order. row_major: the frameworks' order."""
    data_format: str | None
    """The input's axes. Has a default for 4 or 5 axes (or 3 in onnx)."""
    output_format: str | None
    """The output's axes: a fused transpose. Default: data_format."""
    memory_format: str | None
    """The tensor's memory format in PyTorch, which can change how it rounds. Default: as data_format."""
    activation: str | None
    """A fused clamp."""
    input_scale: float | None
    """real = scale * (stored - zero point)."""
    input_zero_point: int | None
    """The stored value of a real 0. Default: 0."""
    output_scale: float | None
    """Default: the input's; none in tensorflow."""
    output_zero_point: int | None
    """Default: the input's; 0 in tensorflow."""
    input_range: Sequence[float] | None
    """A calibration range, in place of the input's scale and zero point."""
    output_range: Sequence[float] | None
    """A calibration range, in place of the output's scale and zero point."""
    output_min: float | None
    """The lowest result, in stored units."""
    output_max: float | None
    """The highest result, in stored units."""
    output_dtype: DTypeLike | None
    """A fused cast."""
    nodata: float | None
    """Cells with this value, which may be NaN, are skipped."""
    min_valid: int | None
    """A window with fewer cells left gives nodata. Default: 1."""


class UnpoolKeywords(Keywords, total=False):
    output_shape: Sequence[int] | None
    """The shape of the result of unpool, or its spatial sizes. Default: the least that pools to the input's shape."""
