"""A framework's own operator and attributes, as poolhouse's parameters."""

import re
from collections.abc import Mapping
from typing import Any

from .._errors import PoolError, refusal, shown
from .._frameworks import FRAMEWORKS
from .._frameworks.reading import Attributes

_OPS = {"max": "max", "avg": "avg", "average": "avg", "lp": "lp", "l2": "lp"}
_NAME = re.compile(
    r"(?P<scope>global|adaptive)?(?P<op>max|avg|average|lp|l2)pool(?:ing)?(?:(?P<rank>[123])d)?(?:v2)?"
    r"(?P<indices>withargmax|withindices)?(?:nhwc|nwc)?(?:[qu]8)?"
)


def params_of(dialect: str, operator: str, given: Mapping[str, Any]) -> dict[str, Any]:
    word = re.split(r"\.|::", operator)[-1].lower().replace("_", "")
    for prefix in (prefix for framework in FRAMEWORKS.values() for prefix in framework.reader.operator_prefixes):
        word = word.removeprefix(prefix)
    name = _NAME.fullmatch(word)
    if not name:
        raise refusal("operator", "a pooling operator, such as MaxPool, AVERAGE_POOL_2D or nn.LPPool2d", operator)
    attributes = Attributes(given)
    found = {"op": _OPS[name["op"]], "dialect": dialect}
    found |= FRAMEWORKS[dialect].reader.read(attributes, int(name["rank"]) if name["rank"] else None)
    if attributes.left:
        unknown = shown(next(iter(attributes.left)))
        raise PoolError("attributes", f"attributes has {unknown}, which {dialect} pooling lacks.")
    extra: dict[str, Any] = {"output_size": 1} if name["scope"] == "global" else {}
    extra |= {"return_indices": True} if name["indices"] else {}
    return {key: value for key, value in (found | extra).items() if value is not None}
