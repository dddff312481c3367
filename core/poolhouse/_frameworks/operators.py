"""A framework's own operator and attributes, as poolhouse's parameters."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from .._errors import PoolError, missing_from, refusal, shown
from . import FRAMEWORKS
from .reading import Attributes, OperatorUse, PoolingOperator, Reader, Unstated, is_unpooling

_LONGEST_NAME = 256
_OPS = {"max": "max", "avg": "avg", "average": "avg", "lp": "lp", "l2": "lp"}
_NAME = re.compile(
    r"(?P<scope>global|adaptive)?(?P<op>max|avg|average|lp|l2)pool(?:ing)?(?:(?P<rank>[123])d)?(?:v2)?"
    r"(?:withargmax|withindices|singleout)?(?:nhwc|nwc)?(?:[qu]8)?"
)
_UNPOOLING = re.compile(r"maxunpool(?:(?P<rank>[123])d)?")


def _operator(reader: Reader, use: OperatorUse) -> PoolingOperator | None:
    *path, name = re.split(r"\.|::", use.name.removesuffix(".default"))
    word = name.lower().replace("_", "")
    if word in reader.other_operators:
        return PoolingOperator(use, path, name, None, None, None)
    if reader.read_unpooling and (parts := _UNPOOLING.fullmatch(word)):
        return PoolingOperator(use, path, name, "max", None, int(parts["rank"] or 0) or None, unpools=True)
    for prefix in reader.operator_prefixes:
        word = word.removeprefix(prefix)
    if parts := _NAME.fullmatch(word):
        rank = int(parts["rank"]) if parts["rank"] else None
        return PoolingOperator(use, path, name, _OPS[parts["op"]], parts["scope"], rank)
    return None


def is_pooling(name: str) -> bool:
    return any(_operator(one.reader, OperatorUse(name, {})) for one in FRAMEWORKS.values())


def dialect_of(name: str) -> str | None:
    """Return the framework that spells an operator so, if only one does."""
    spellings = {one.name: one.reader.spelling for one in FRAMEWORKS.values() if len(name) <= _LONGEST_NAME}
    return next((dialect for dialect, spelling in spellings.items() if spelling and re.fullmatch(spelling, name)), None)


def _by_name(use: OperatorUse, signature: Sequence[str]) -> dict[str, Any]:
    """Return the attributes and the arguments in one dictionary, without the input tensor."""
    arguments = use.arguments
    if arguments is None:
        return dict(use.attributes)
    named = dict(zip(signature, arguments, strict=False))
    if len(named) < len(arguments) or named.keys() & use.attributes.keys():
        raise PoolError("text", f"text must give {use.name} at most {', '.join(signature)}, each once.")
    named |= use.attributes
    if not isinstance(tensor := named.pop("input", None), Unstated | None):
        raise missing_from("text", f"the name of the input as the first argument of {use.name}", tensor)
    return named


def _kept_axes(sizes: Any, shape: list[int | None] | None) -> Any:
    """Return output_size with the input's own size, where that is stated, for each None, which keeps an axis."""
    if not isinstance(sizes, list) or not shape or len(shape) < len(sizes):
        return sizes
    return [stated if size is None else size for size, stated in zip(sizes, shape[-len(sizes) :], strict=False)]


def read(dialect: str, use: OperatorUse) -> tuple[dict[str, Any], PoolingOperator]:
    reader = FRAMEWORKS[dialect].reader
    operator = _operator(reader, use)
    if not operator and is_pooling(use.name) and is_unpooling(use.name):
        raise refusal("operator", f"a pooling operator, as {dialect} has none that unpools", use.name)
    if not operator:
        raise refusal("operator", "a pooling operator, such as MaxPool, AVERAGE_POOL_2D or nn.LPPool2d", use.name)
    attributes = Attributes(_by_name(use, reader.signature(operator)))
    read_attributes = reader.read_unpooling if operator.unpools and reader.read_unpooling else reader.read
    found = {"op": operator.op, "dialect": dialect} | read_attributes(attributes, operator)
    if attributes.left:
        unknown, kind = shown(next(iter(attributes.left))), "unpooling" if operator.unpools else "pooling"
        raise PoolError("attributes", f"attributes has {unknown}, which {dialect} {kind} lacks.")
    found["output_size"] = 1 if operator.scope == "global" else _kept_axes(found.get("output_size"), operator.shape)
    if "with" in operator.name.lower():
        found["return_indices"] = True
    return {key: value for key, value in found.items() if value is not None}, operator


def params_of(dialect: str, operator: str, given: Mapping[str, Any]) -> dict[str, Any]:
    return read(dialect, OperatorUse(operator, given))[0]
