"""The JSON that Keras 3 writes. Each part is checked before it is used, and fields that are not needed are ignored."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, NamedTuple, TypeVar

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ...._checkpoint import checkpoint
from ...._errors import PoolError, shown
from ...._types import Array
from ...findings import damaged

LARGEST_SIZE = 1 << 62
MOST_AXES = 64
_MOST_CONSTANT_CELLS = 1 << 14

Name = Annotated[str, Field(max_length=1024)]
Count = Annotated[int, Field(ge=0, le=LARGEST_SIZE)]
Shape = Annotated[list[Count | None], Field(max_length=MOST_AXES)]
History = Annotated[tuple[Name, Count, Count], Field(strict=False)]
"""A tensor's origin: a layer's name, the number of its call, and the number of that call's result."""


class Checked(BaseModel):
    model_config = ConfigDict(strict=True, defer_build=True)


_Part = TypeVar("_Part", bound=Checked)


def invalid(detail: str) -> PoolError:
    return damaged("keras", detail)


def checked(kind: type[_Part], given: object, where: str) -> _Part:
    """Return a part of the file as `kind`, or refuse the file. `where` is what the refusal calls the part."""
    checkpoint()
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        first = error.errors(include_url=False)[0]
        path = ".".join(str(one) for one in first["loc"] if re.fullmatch(r"\w{1,40}", str(one)) and one != "int")
        problem = "Input should be an object" if first["type"] == "model_type" else first["msg"]
        got = "" if isinstance(first["input"], list | dict) else f"; got {shown(first['input'])}"
        raise invalid(f"in {where}{f', at {path}' if path else ''}: {problem[0].lower()}{problem[1:]}{got}") from None


class Metadata(Checked):
    keras_version: Annotated[str, Field(pattern=r"^[0-9]{1,4}([^0-9].{0,40})?$")] = "3"

    @property
    def version(self) -> tuple[int, ...]:
        return tuple(map(int, re.findall("[0-9]+", self.keras_version)))


class _Arguments(Checked):
    args: list[Any]
    kwargs: dict[str, Any] = Field(default_factory=dict)


class _BuildConfig(Checked):
    input_shape: Shape


class Saved(Checked):
    """A layer, an operation or a model."""

    module: Name | None = None
    class_name: Name
    config: dict[str, Any]
    name: Name | None = None
    build_config: Any = None
    inbound_nodes: list[Any] = Field(default_factory=list)

    @property
    def built_shape(self) -> list[int | None] | None:
        """The shape of the input on which it was built. A layer may keep anything in its `build_config`."""
        try:
            return _BuildConfig.model_validate(self.build_config).input_shape
        except ValidationError:
            return None


class _PolicyConfig(Checked):
    name: Name | None = None
    source_name: Name | None = None
    """A quantized policy computes as this one does."""
    default_policy: Name | None = None


class _Policy(Checked):
    config: _PolicyConfig


class Common(Checked):
    """What the configuration of any of Keras's own layers has."""

    name: Name | None = None
    dtype: Name | _Policy | None = None

    @property
    def compute_type(self) -> str | None:
        """The type to which the layer casts floats: `float16` for the policy `mixed_float16`."""
        policy = self.dtype
        if isinstance(policy, _Policy):
            policy = policy.config.source_name or policy.config.default_policy or policy.config.name
        return policy.rpartition("_")[2] if policy else None


class Layers(Checked):
    """The configuration of a Sequential model or a Pipeline."""

    layers: list[Saved] = Field(fail_fast=True)


class Functional(Layers):
    input_layers: list[Any] | dict[str, Any]
    output_layers: list[Any] | dict[str, Any]


class Wrapper(Checked):
    layer: Saved


class Reference(Checked):
    """A tensor that a layer is called on, with what Keras knew of it."""

    keras_history: History
    shape: Shape | None = None
    dtype: Name | None = None


def leaves(given: object) -> Iterator[Any]:
    """Yield what nested lists and dictionaries hold, in the order in which Keras flattens them."""
    waiting = [given]
    while waiting:
        one = waiting.pop()
        if isinstance(one, dict) and "class_name" not in one:
            waiting += [one[key] for key in sorted(one, reverse=True)]
        elif isinstance(one, list) and not (len(one) == 3 and isinstance(one[0], str)):  # that is a History
            waiting += reversed(one)
        elif one is not None:
            yield one


def numbers(given: object) -> Array | None:
    """Return a constant's values, if it is a number, or a list or a saved array that is too small to be weights."""
    if isinstance(given, dict) and isinstance(given.get("config"), dict):
        given = given["config"].get("value")
    try:
        values = np.array(given, np.float64)
    except (ValueError, TypeError, OverflowError):
        return None
    return values if isinstance(given, int | float | list) and values.size <= _MOST_CONSTANT_CELLS else None


def _is_a(given: object, class_name: str) -> bool:
    return isinstance(given, dict) and given.get("class_name") == class_name


class _Slice(Checked):
    step: Any = None


class Call(NamedTuple):
    """The arguments of one call of a layer."""

    tensors: tuple[Reference, ...] = ()
    keys: tuple[str, ...] = ()
    """The key of each tensor, if they are given as a flat dictionary."""
    has_constants: bool = False
    constant: Array | None = None
    """The values of the only argument that is no tensor, if there is just one."""
    starts_with_constant: bool = False
    has_steps: bool = False
    """One of its arguments is a slice that leaves cells out."""
    has_mask: bool = False


def call_of(given: object, where: str) -> Call:
    node = checked(_Arguments, given, where)
    others = [value for key, value in node.kwargs.items() if not key.endswith("mask") and key != "training"]
    arguments = [*node.args, *others]
    given_leaves = list(leaves(arguments))
    tensors = [checked(Reference, one.get("config"), where) for one in given_leaves if _is_a(one, "__keras_tensor__")]
    constants = [one for one in given_leaves if not _is_a(one, "__keras_tensor__")]
    slices = [checked(_Slice, one.get("config"), where) for one in constants if _is_a(one, "__slice__")]
    first = arguments[0] if arguments else None
    return Call(
        tuple(tensors),
        tuple(sorted(first)) if isinstance(first, dict) and len(first) == len(tensors) else (),
        bool(constants),
        numbers(constants[0]) if len(constants) == 1 else None,
        bool(constants) and constants[0] is given_leaves[0],
        any(one.step not in (None, 1, -1) for one in slices),
        any(True for _ in leaves(node.kwargs.get("mask"))),
    )
