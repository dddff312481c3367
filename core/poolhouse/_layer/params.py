"""The vocabulary: each parameter's type, bounds and meaning. Rules that need the input are in layer.py."""

import difflib
import functools
import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, TypedDict, TypeVar, get_args

import numpy as np
from numpy.typing import DTypeLike
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from .._errors import PoolError, refusal, shown
from .._frameworks import FRAMEWORKS, runtime_of, unknown_runtime
from .._frameworks.framework import Runtime
from .._types import RANGES, TYPE_LIST, TypeName, float32, plain, spelled
from .missing import NODATA, Nodata

LARGEST = 2**40
"""The most that a size, stride, dilation or padding may be. Products of two then fit 128 bits with room to spare."""

Op = Literal["max", "avg", "lp", "min", "sum", "mode", "median"]
Padding = Literal["VALID", "SAME", "SAME_UPPER", "SAME_LOWER", "EXPLICIT"]
Activation = Literal["NONE", "RELU", "RELU6", "RELU_N1_TO_1"]
Summation = Literal["fast", "row_major"]
MemoryFormat = Literal["contiguous", "channels_last"]
DataFormat = Literal[
    "NWC", "NCW", "NHWC", "NCHW", "NDHWC", "NCDHW", "WC", "CW", "HWC", "CHW", "DHWC", "CDHW", "W", "HW", "DHW"
]


def _normal_float32(value: float) -> float:
    if not 2.0**-126 <= float32(value) <= RANGES["float32"][1]:
        raise ValueError
    return float32(value)


def _rising(bounds: list[float]) -> list[float]:
    if not -np.inf < float32(bounds[0]) < float32(bounds[1]) < np.inf:
        raise ValueError
    return bounds


def _flag(value: Any) -> Any:
    value = plain(value)
    return bool(value) if type(value) is int and value in (0, 1) else value


_Plain = BeforeValidator(plain)
Lower = BeforeValidator(spelled)
_Upper = BeforeValidator(lambda value: value.upper() if isinstance(value, str) else value)
_Size = Annotated[int, Field(ge=1, le=LARGEST)]
Count = Annotated[_Size, _Plain]
_Pad = Annotated[int, Field(ge=0, le=LARGEST)]
_Pair = Annotated[list[_Pad], Field(min_length=2, max_length=2)]
_Sizes = Annotated[_Size | Annotated[list[_Size], Field(min_length=1, max_length=5)], _Plain]
_OutputSizes = Annotated[_Size | Annotated[list[_Size | None], Field(min_length=1, max_length=5)], _Plain]
_Pads = Annotated[
    _Pad | Annotated[list[_Pad], Field(max_length=10)] | Annotated[list[_Pair], Field(max_length=5)], _Plain
]
_Flag = Annotated[bool, BeforeValidator(_flag)]
_Positive = Annotated[float, Field(gt=0, allow_inf_nan=False), _Plain]
_Scale = Annotated[_Positive, AfterValidator(_normal_float32)]
_Stored = Annotated[int, Field(ge=-(2**63), le=2**63 - 1), _Plain]
_Bound = Annotated[_Stored | Annotated[float, Field(allow_inf_nan=False)], _Plain]
_Range = Annotated[list[float], Field(min_length=2, max_length=2), _Plain, AfterValidator(_rising)]


def one_of(values: Any) -> str:
    return "one of " + ", ".join(get_args(values))


def field(meaning: str, allowed: str, default: Any = None, **schema: Any) -> Any:
    return Field(default, description=meaning, json_schema_extra={"x-allowed": allowed, **schema})


_SIZES = "an integer from 1 to 2**40, or a list of them: one per spatial axis, or one per axis"
COUNT = "an integer from 1 to 2**40"
_FLAG = "true or false"
_SCALE = "a positive, finite, normal float32"
_STORED = "an integer that the stored type holds"
VARIANTS = [one.variant for framework in FRAMEWORKS.values() for one in framework.dialects if one.variant]
_DEFAULT_VARIANTS = ", ".join(
    f"{one.dialects[0].variant} in {name}" for name, one in FRAMEWORKS.items() if one.dialects[0].variant
)
_RANGE = "[min, max]: two finite numbers in rising order"


def _known_dialect(name: str) -> str:
    if name not in FRAMEWORKS:
        raise ValueError
    return name


class Vocabulary(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)

    @property
    def stated(self) -> dict[str, Any]:
        """The parameters that were given, without the defaults."""
        return self.model_dump(exclude_unset=True)

    @classmethod
    @functools.cache
    def value_schemas(cls) -> dict[str, Any]:
        """Return each parameter's JSON schema. Of several forms, such as a value or null, it is the first."""
        return {name: one.get("anyOf", [one])[0] for name, one in cls.model_json_schema()["properties"].items()}

    @classmethod
    @functools.cache
    def allowed(cls) -> dict[str, str]:
        """Return what each parameter may be, in words."""
        fields: dict[str, Any] = cls.model_fields
        return {name: one.json_schema_extra["x-allowed"] for name, one in fields.items()}


V = TypeVar("V", bound=Vocabulary)


class Params(Vocabulary):
    """A pooling layer. Named values are read in any letter case, and null means unset."""

    op: Annotated[Op, Lower] = field("What to compute over each window.", one_of(Op), ...)
    dialect: Annotated[str, Lower, AfterValidator(_known_dialect)] = field(
        "The framework whose answer you want.", "one of " + ", ".join(FRAMEWORKS), "tensorflow", enum=list(FRAMEWORKS)
    )
    variant: Annotated[str, Lower, Field(json_schema_extra={"enum": [*VARIANTS]})] | None = field(
        f"Which of the framework's own kernels. Default: {_DEFAULT_VARIANTS}.",
        "one of " + ", ".join(VARIANTS),
    )
    as_uint8: _Flag = field(
        "In onnx/fused: int8 is run as uint8, as onnxruntime does inside a model on x86.", _FLAG, False
    )
    ksize: _Sizes | None = field("The window. Required, unless output_size is given.", _SIZES)
    strides: _Sizes | None = field("The step between windows. Default: ksize; 1 in onnx.", _SIZES)
    dilations: _Sizes | None = field("The step between a window's taps. Default: 1.", _SIZES)
    padding: Annotated[Padding, _Upper] | None = field(
        "Default: EXPLICIT if explicit_paddings is given, else VALID.", one_of(Padding)
    )
    explicit_paddings: _Pads | None = field(
        "Cells before and after each axis; in 2-D, [[top, bottom], [left, right]].",
        "an integer from 0 to 2**40, or before/after pairs of them: one per spatial axis, or one per axis",
    )
    ceil_mode: _Flag = field("Round the output size up.", _FLAG, False)
    count_include_pad: _Flag | None = field(
        "Padded cells count in the divisor. Default: true in pytorch and qnnpack.", _FLAG
    )
    divisor_override: Count | None = field("A fixed divisor for avg.", COUNT)
    output_size: _OutputSizes | None = field(
        "Adaptive pooling to this size; 1 is global pooling, and null in a list keeps that axis.",
        "an integer from 1 to 2**40, or one per spatial axis",
    )
    p: _Positive | None = field("The power of lp. Default: 2.", "a positive, finite number")
    return_indices: _Flag = field("Also return where each maximum or minimum was.", _FLAG, False)
    summation: Annotated[Summation, Lower] = field(
        "fast: any accurate order. row_major: the frameworks' order.", one_of(Summation), "fast"
    )
    data_format: Annotated[DataFormat, _Upper] | None = field(
        "The input's axes. Has a default for 4 or 5 axes (or 3 in onnx and openvino).", one_of(DataFormat)
    )
    output_format: Annotated[str, Field(pattern="^[NCDHW]{1,5}$"), _Upper] | None = field(
        "The output's axes: a fused transpose. Default: data_format.", "the letters of data_format in any order"
    )
    memory_format: Annotated[MemoryFormat, Lower] | None = field(
        "The tensor's memory format in PyTorch, which can change how it rounds. Default: as data_format.",
        one_of(MemoryFormat),
    )
    activation: Annotated[Activation, _Upper] = field("A fused clamp.", one_of(Activation), "NONE")
    input_scale: _Scale | None = field("real = scale * (stored - zero point).", _SCALE)
    input_zero_point: _Stored | None = field("The stored value of a real 0. Default: 0.", _STORED)
    output_scale: _Scale | None = field("Default: the input's; none in tensorflow.", _SCALE)
    output_zero_point: _Stored | None = field("Default: the input's; 0 in tensorflow.", _STORED)
    input_range: _Range | None = field("A calibration range, in place of the input's scale and zero point.", _RANGE)
    output_range: _Range | None = field("A calibration range, in place of the output's scale and zero point.", _RANGE)
    output_min: _Bound | None = field("The lowest result, in stored units.", "a finite number")
    output_max: _Bound | None = field("The highest result, in stored units.", "a finite number")
    output_dtype: Annotated[TypeName, Lower] | None = field("A fused cast.", TYPE_LIST)
    nodata: Nodata | None = field("Cells with this value, which may be NaN, are skipped.", NODATA)
    min_valid: Count | None = field("A window with fewer cells left gives nodata. Default: 1.", COUNT)

    @property
    def runtime(self) -> Runtime:
        """The runtime, with the rules that it has for this kind of layer."""
        runtime = runtime_of(self.dialect, self.variant)
        adaptive = self.output_size and runtime.dialect.adaptive
        return runtime._replace(dialect=adaptive) if adaptive else runtime


class Keywords(TypedDict, total=False):
    """The fields of Params as callers may write them, for type checkers."""

    op: str
    dialect: str | None
    variant: str | None
    as_uint8: bool | None
    ksize: int | Sequence[int] | None
    strides: int | Sequence[int] | None
    dilations: int | Sequence[int] | None
    padding: str | None
    explicit_paddings: int | Sequence[int] | Sequence[Sequence[int]] | None
    ceil_mode: bool | None
    count_include_pad: bool | None
    divisor_override: int | None
    output_size: int | Sequence[int | None] | None
    p: float | None
    return_indices: bool | None
    summation: str | None
    data_format: str | None
    output_format: str | None
    memory_format: str | None
    activation: str | None
    input_scale: float | None
    input_zero_point: int | None
    output_scale: float | None
    output_zero_point: int | None
    input_range: Sequence[float] | None
    output_range: Sequence[float] | None
    output_min: float | None
    output_max: float | None
    output_dtype: DTypeLike | None
    nodata: float | None
    min_valid: int | None


ALLOWED = Params.allowed()

_ELSEWHERE = {
    "ksize": ("kernel_size", "kernel_shape", "kernel", "pool_size", "filter_size", "window", "window_shape", "size"),
    "explicit_paddings": ("pad", "pads", "paddings"),
    "padding": ("auto_pad",),
    "data_format": ("layout", "format"),
    "op": ("mode", "type", "pooling_type", "operation"),
    "dialect": ("framework", "backend", "runtime"),
    "activation": ("fused_activation_function",),
    "input_scale": ("scale",),
    "input_zero_point": ("zero_point",),
    "output_min": ("qmin",),
    "output_max": ("qmax",),
    "factors": ("ksize", "block_size", "scale_factors"),
    "nodata": ("fill_value", "no_data", "missing"),
}
_OPS_ELSEWHERE = {"mean": "avg", "average": "avg", "area": "avg", "maximum": "max", "minimum": "min", "med": "median"}


def unknown_name(name: str, known: Sequence[str]) -> PoolError:
    word = name[:60].lower()
    meant = [ours for ours, theirs in _ELSEWHERE.items() if word in theirs and ours in known]
    meant = meant or difflib.get_close_matches(word, known, 1)
    hint = f"did you mean {meant[0]}?" if meant else f"the names are {', '.join(known)}."
    return PoolError(name[:60], f"{shown(name)} is not a parameter; {hint}")


def _hint(name: str, given: Any) -> str:
    """Return advice for a value that belongs to another parameter, or is another program's word."""
    if name == "dialect" and isinstance(given, str) and "/" in given:
        return " (what follows the slash goes in variant)"
    if name == "op" and isinstance(given, str) and given.lower() in _OPS_ELSEWHERE:
        return f" (did you mean {_OPS_ELSEWHERE[given.lower()]}?)"
    if name == "padding" and re.match(r"['(\[]*\d", shown(plain(given))):
        return " (a number of cells goes in explicit_paddings)"
    return ""


def validate_as(vocabulary: type[V], keywords: Mapping[str, Any]) -> V:
    allowed = vocabulary.allowed()
    for name in keywords:
        if name not in allowed:
            raise unknown_name(name, list(allowed))
    try:
        return vocabulary.model_validate({name: value for name, value in keywords.items() if value is not None})
    except ValidationError as error:
        name = str(error.errors(include_input=False)[0]["loc"][0])
    if keywords.get(name) is None:
        raise PoolError(name, f"{name} is required: {allowed[name]}.")
    refused = unknown_runtime if name == "dialect" else refusal
    raise refused(name, allowed[name] + _hint(name, keywords[name]), keywords[name])
