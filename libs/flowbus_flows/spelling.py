"""Slips in a schema that someone typed. JSON Schema ignores a keyword that it doesn't know."""

import difflib
from typing import Any

from flowbus_flows.errors import FlowError

_TYPES = ("string", "number", "integer", "boolean", "array", "object", "null")
_HOLD_MAPS = {"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"}
_HOLD_SCHEMAS = {
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else"),
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames"),
}
_CONSTRAINTS = {
    *_HOLD_MAPS,
    *_HOLD_SCHEMAS,
    *("$ref", "type", "enum", "const", "x-enum-from", "pattern", "minLength", "maxLength"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minItems", "maxItems", "uniqueItems", "minContains", "maxContains"),
    *("required", "dependentRequired", "dependencies", "minProperties", "maxProperties"),
}
_HARMLESS = {"note", "notes"}  # close to `not`


def check_spelling(schema: Any, place: str = "") -> None:
    """Refuse a keyword that is nearly a constraint, and would leave its values unchecked."""
    if not isinstance(schema, dict):
        return
    for keyword, value in schema.items():
        here = f"{place}{keyword[:64]}"
        if keyword in _HOLD_MAPS and isinstance(value, dict):
            for name, member in value.items():
                check_spelling(member, f"{here}.{name[:64]}.")
        elif keyword in _HOLD_SCHEMAS:
            for member in _listed(value):
                check_spelling(member, f"{here}.")
        elif keyword == "type" and any(name not in _TYPES for name in _listed(value)):
            raise FlowError(f"{here} takes {', '.join(_TYPES[:-1])} or 'null', in quotes")
        elif meant := _meant(keyword):
            raise FlowError(
                f"{here} is not a keyword, and would check nothing (did you mean {meant}?); "
                "start a keyword of your own with x-"
            )


def _meant(keyword: str) -> str | None:
    if keyword in _CONSTRAINTS or keyword in _HARMLESS:
        return None
    own = keyword.startswith("x-")
    alike = {known.lower(): known for known in _CONSTRAINTS if known.startswith("x-") == own}
    near = difflib.get_close_matches(keyword[:64].lower(), alike, n=1, cutoff=0.9 if own else 0.75)
    return alike[near[0]] if near else None


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
