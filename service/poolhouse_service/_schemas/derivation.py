"""Derive the OpenAPI components from the requests' models and the answers' typed dictionaries."""

from typing import Any

from pydantic import ConfigDict, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from typing_extensions import is_typeddict

from poolhouse._internal import Params

_RELEASED_NAMES = {
    "ErrorBound": "Bound",
    "ExplainedStep": "Step",
    "ListedOperator": "Operator",
    "Params": "ParsedParams",
    "ReportedSlip": "Slip",
}
"""Generated clients know these components by other names than the library's."""
_NOT_FINITE = {"type": "string", "enum": ["NaN", "Infinity", "-Infinity"]}


def _adapter(*bodies: type) -> TypeAdapter[Any]:
    """Return an adapter for a tuple of the bodies, as pydantic takes no configuration for a bare TypedDict."""
    return TypeAdapter(tuple[*bodies], config=ConfigDict(use_attribute_docstrings=True))  # type: ignore[valid-type]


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
        """Take inherited fields from their own classes, as pydantic reads the docstrings of only one class."""
        described = super().typed_dict_schema(schema)
        for base in filter(is_typeddict, schema["cls"].__orig_bases__):
            [reference] = self.generate_inner(_adapter(base).core_schema)["prefixItems"]
            described["properties"] |= self.get_schema_from_definitions(reference["$ref"])["properties"]  # type: ignore[index]
        return described | {"title": self.normalize_name(described["title"])}

    def model_schema(self, schema: Any) -> JsonSchemaValue:
        """Describe Params, which only answers hold directly, as the parameters that an operator states."""
        described = super().model_schema(schema)
        if schema["cls"] is Params:
            del described["additionalProperties"]
            described["properties"] = {name: _when_stated(field) for name, field in described["properties"].items()}
            described |= {"title": _RELEASED_NAMES["Params"], "description": "The parameters that the operator states."}
        return described


def schemas_of(bodies: list[type]) -> Any:
    """Return the schema of each body and of each of its parts, by name."""
    adapter, references = _adapter(*dict.fromkeys(bodies)), "#/components/schemas/{model}"
    return adapter.json_schema(mode="serialization", ref_template=references, schema_generator=_WireSchema)["$defs"]
