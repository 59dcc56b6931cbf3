"""Checking a value against an OpenAPI 3.0 schema, and filling in what it leaves out.

This is stricter than JSON Schema in one way: a field that the schema does not name is refused.
"""

from dataclasses import dataclass

TYPES = {
    "object": (dict,),
    "array": (list,),
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
}
BLANK_FORMATS = {"date-time": "2026-01-01T00:00:00Z", "uri": "https://github.invalid/"}


class Violation(Exception):
    pass


@dataclass
class Malformed:
    """A value that a test puts in a reply although GitHub would never send it."""

    value: object


class Schemas:
    def __init__(self, components):
        self._components = components

    def resolve(self, node):
        """Follow a reference, and merge the parts of an `allOf`."""
        if "$ref" in node:
            *_, section, name = node["$ref"].split("/")
            return self.resolve(self._components[section][name])
        if "allOf" not in node:
            return node
        parts = [*map(self.resolve, node["allOf"]), {key: node[key] for key in node.keys() - {"allOf"}}]
        return {key: value for part in parts for key, value in part.items()} | {
            "properties": {key: value for part in parts for key, value in part.get("properties", {}).items()},
            "required": [name for part in parts for name in part.get("required", ())],
        }

    def check(self, value, schema, where):
        self._conformed(value, schema, where, fill=False)

    def complete(self, value, schema, where):
        """Return the value with a blank for each required field that it lacks, and check the rest."""
        return self._conformed(value, schema, where, fill=True)

    def _conformed(self, value, schema, where, fill):
        schema = self.resolve(schema)
        if isinstance(value, Malformed):
            return value.value
        if value is None and schema.get("nullable"):
            return None
        if "type" in schema and type(value) not in TYPES[schema["type"]]:
            raise Violation(f"{where} is {value!r}, and not of the type {schema['type']}")
        if value not in schema.get("enum", [value]):
            raise Violation(f"{where} is {value!r}, and not one of {schema['enum']}")
        if "properties" not in schema and (choices := schema.get("oneOf") or schema.get("anyOf")):
            return self._first_that_fits(value, choices, where, fill)
        if isinstance(value, str) and len(value) > schema.get("maxLength", len(value)):
            raise Violation(f"{where} is too long")
        if isinstance(value, list):
            if not schema.get("minItems", 0) <= len(value) <= schema.get("maxItems", len(value)):
                raise Violation(f"{where} may not have {len(value)} entries")
            return [self._conformed(entry, schema.get("items", {}), f"{where}[]", fill) for entry in value]
        if isinstance(value, dict) and "properties" in schema:
            return self._object(value, schema, where, fill)
        return value

    def _object(self, value, schema, where, fill):
        fields = schema["properties"]
        if (unknown := value.keys() - fields.keys()) and not schema.get("additionalProperties"):
            raise Violation(f"{where} has no {', '.join(sorted(unknown))}")
        missing = [name for name in schema.get("required", ()) if name not in value]
        if missing and not fill:
            raise Violation(f"{where} lacks {', '.join(missing)}")
        return {name: self._blank(fields.get(name, {})) for name in missing} | {
            name: self._conformed(field, fields.get(name, {}), f"{where}.{name}", fill)
            for name, field in value.items()
        }

    def _first_that_fits(self, value, choices, where, fill):
        reasons = []
        for choice in choices:
            try:
                return self._conformed(value, choice, where, fill)
            except Violation as violation:
                reasons.append(str(violation))
        raise Violation("; or ".join(reasons))

    def _blank(self, schema):
        """Null wherever it is allowed, since that is what a client is most likely to trip over."""
        schema = self.resolve(schema)
        if schema.get("nullable"):
            return None
        if "enum" in schema:
            return schema["enum"][0]
        if "properties" in schema:
            return self._object({}, schema, "", fill=True)
        if choices := schema.get("oneOf") or schema.get("anyOf"):
            return self._blank(choices[0])
        return BLANK_FORMATS.get(schema.get("format")) or TYPES[schema.get("type", "object")][0]()
