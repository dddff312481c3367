"""Derive the OpenAPI components from the requests' models and the answers' typed dictionaries."""

import ast
import functools
import inspect
import itertools
import sys
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from typing_extensions import is_typeddict

from poolhouse._internal import LayerParams

_RELEASED_NAMES = {
    "ErrorBound": "Bound",
    "ExplainedStep": "Step",
    "LayerParams": "ParsedParams",
    "ListedOperator": "Operator",
    "ReportedSlip": "Slip",
}
"""Generated clients know these components by other names than the library's."""
_NOT_FINITE = {"type": "string", "enum": ["NaN", "Infinity", "-Infinity"]}


@functools.cache
def _statements(module: str) -> list[ast.stmt]:
    return ast.parse(inspect.getsource(sys.modules[module])).body


def _docstrings(answer: Any) -> dict[str, str]:
    """Return the docstring under each field of a typed dictionary that has one.

    pydantic's `use_attribute_docstrings` would miss inherited fields, and would parse a module again for each class.
    """
    found: dict[str, str] = {}
    for base in filter(is_typeddict, answer.__orig_bases__):
        found |= _docstrings(base)
    for statement in _statements(answer.__module__):
        if isinstance(statement, ast.ClassDef) and statement.name == answer.__name__:
            for pair in itertools.pairwise(statement.body):
                match pair:
                    case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                        found[name] = inspect.cleandoc(text)
    return found


def _when_stated(field: JsonSchemaValue) -> JsonSchemaValue:
    """Return a parameter's schema without its default, which generators take for a promise, and without null."""
    forms = [form for form in field.get("anyOf", [{}]) if form != {"type": "null"}]
    rest = {keyword: value for keyword, value in field.items() if keyword not in ("default", "anyOf")}
    return rest | (forms[0] if len(forms) == 1 else {"anyOf": forms})


class _WireSchema(GenerateJsonSchema):
    """It describes values as the service writes them in JSON."""

    def normalize_name(self, name: str) -> str:
        return super().normalize_name(_RELEASED_NAMES.get(name, name))

    def float_schema(self, schema: Any) -> JsonSchemaValue:
        """Allow NaN and the infinities as strings where a field may hold them, since JSON has no such numbers."""
        number = super().float_schema(schema)
        return {"anyOf": [number, _NOT_FINITE]} if schema.get("allow_inf_nan") else number

    def typed_dict_schema(self, schema: Any) -> JsonSchemaValue:
        described = super().typed_dict_schema(schema)
        for name, text in _docstrings(schema["cls"]).items():
            described["properties"][name]["description"] = text
        return described | {"title": self.normalize_name(described["title"])}

    def model_schema(self, schema: Any) -> JsonSchemaValue:
        """Describe LayerParams, which only answers hold, as the parameters that an operator states."""
        described = super().model_schema(schema)
        if schema["cls"] is LayerParams:
            del described["additionalProperties"]
            described["properties"] = {name: _when_stated(field) for name, field in described["properties"].items()}
            title = _RELEASED_NAMES["LayerParams"]
            described |= {"title": title, "description": "The parameters that the operator states."}
        return described


def schemas_of(bodies: list[type]) -> Any:
    """Return the schema of each body and of each of its parts, by name."""
    adapter: TypeAdapter[Any] = TypeAdapter(tuple[*dict.fromkeys(bodies)])  # type: ignore[misc]
    references = "#/components/schemas/{model}"
    return adapter.json_schema(mode="serialization", ref_template=references, schema_generator=_WireSchema)["$defs"]
