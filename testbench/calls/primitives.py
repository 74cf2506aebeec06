"""The tools, prompts and resources of a catalog, as things with a form and a button."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from uritemplate import URITemplate

from gateway.callpath.path import SystemResource
from registry.catalog.catalogs import Catalog
from registry.catalog.exposure import Exposed
from registry.lib.jsontext import JsonObject
from registry.protocol import as_object
from testbench.calls.calling import CALL, GET, READ
from testbench.forms.hints import COMPLETES
from testbench.forms.shapes import Shape, shape_of
from testbench.refusals import Refused

METHODS = {"tools": CALL, "resources": READ, "prompts": GET}

_ANY_URI = {
    "properties": {"uri": {"type": "string", "format": "uri", "description": "Any URI will do."}},
    "required": ["uri"],
}


@dataclass(frozen=True)
class Subject:
    method: str
    # As the catalog exposes it. Of a resource, its URI or its template.
    name: str
    definition: JsonObject = field(default_factory=dict)
    entry: Exposed | None = None

    @property
    def is_template(self) -> bool:
        return self.method == READ and "uriTemplate" in self.definition

    @property
    def title(self) -> str:
        stated = self._text("title") or as_object(self.definition.get("annotations")).get("title")
        return stated if isinstance(stated, str) else self._text("name") * (self.method == READ)

    @property
    def description(self) -> str:
        return self._text("description")

    @property
    def is_read_only(self) -> bool:
        return as_object(self.definition.get("annotations")).get("readOnlyHint") is True

    @property
    def is_destructive(self) -> bool:
        return as_object(self.definition.get("annotations")).get("destructiveHint") is True

    @cached_property
    def schema(self) -> JsonObject:
        if self.method == CALL:
            return as_object(self.definition.get("inputSchema"))
        if self.method == GET:
            return _prompt_schema(self.definition.get("arguments"))
        return _template_schema(self._template) if self._template else _ANY_URI

    @cached_property
    def shape(self) -> Shape:
        return shape_of(self.schema)

    @property
    def has_own_uri(self) -> bool:
        return self.method == READ and self._template is None

    @property
    def reference(self) -> JsonObject:
        """For completions."""
        if self.method == GET:
            return {"type": "ref/prompt", "name": self.name}
        return {"type": "ref/resource", "uri": self.name}

    def params(self, arguments: JsonObject) -> JsonObject:
        if self.method != READ:
            return {"name": self.name, "arguments": arguments}
        try:
            uri = self._template.expand(arguments) if self._template else arguments.get("uri")
        except (TypeError, ValueError):
            raise Refused("These values do not fit into the template.") from None
        if not isinstance(uri, str) or not uri:
            raise Refused("Type the URI to read.")
        return {"uri": uri}

    def matches(self, words: Sequence[str]) -> bool:
        text = f"{self.name} {self.title} {self.description}".casefold()
        return all(word in text for word in words)

    @cached_property
    def _template(self) -> URITemplate | None:
        """One that cannot be read is edited as a URI."""
        try:
            return URITemplate(self.name) if self.is_template else None
        except ValueError:
            return None

    def _text(self, member: str) -> str:
        return value if isinstance(value := self.definition.get(member), str) else ""


def subjects_of(
    catalog: Catalog, method: str, system: Sequence[SystemResource] = ()
) -> Iterator[Subject]:
    if method != READ:
        for entry in (catalog.tools if method == CALL else catalog.prompts).exposed.values():
            yield Subject(method, entry.name, entry.definition, entry)
        return
    own = [resource.definition for resource in system if catalog.caller.is_admin]
    for member, listed in (
        ("uri", catalog.resources.listed),
        ("uriTemplate", catalog.resources.templates),
        ("uri", own),
    ):
        yield from (Subject(READ, definition[member], definition) for definition in listed)


def _prompt_schema(arguments: Any) -> JsonObject:
    stated = map(as_object, arguments if isinstance(arguments, list) else [])
    named = {each["name"]: each for each in stated if isinstance(each.get("name"), str)}
    properties = {
        name: {"type": "string", "description": str(each.get("description") or ""), COMPLETES: True}
        for name, each in named.items()
    }
    required = [name for name, each in named.items() if each.get("required") is True]
    return {
        "properties": properties,
        "required": required,
        "additionalProperties": {"type": "string"} if properties else {},
    }


def _template_schema(template: URITemplate) -> JsonObject:
    properties, required = {}, []
    for expression in template.variables:
        for name, options in expression.variables:
            text = {"type": "string", COMPLETES: True}
            properties[name] = (
                {"type": "array", "items": {"type": "string"}} if options["explode"] else text
            )
            required += [name] * (not expression.original.startswith(("?", "&", "#", ";")))
    return {"properties": properties, "required": list(dict.fromkeys(required))}
