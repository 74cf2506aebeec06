"""Tools, prompts and resources, which MCP calls primitives, each with the schema of its form."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from urllib.parse import quote

from uritemplate import URITemplate

from gateway.callpath.path import SystemResource
from gateway.callpath.records import Template
from registry.catalog.catalogs import Catalog
from registry.lib.jsontext import JsonObject
from registry.lib.references import REFERENCE
from registry.protocol import apps, as_object
from registry.protocol.hints import is_read_only
from testbench.calls.calling import CALL_TOOL, GET_PROMPT, READ_RESOURCE, names_for
from testbench.forms.hints import COMPLETES
from testbench.forms.shapes import Shape, shape_of
from testbench.json_values import as_objects, as_string, leaves
from testbench.refusals import Refused
from testbench.variables import Variables, variables_in

METHOD_OF_PANEL = {"tools": CALL_TOOL, "resources": READ_RESOURCE, "prompts": GET_PROMPT}

_ANY_URI_SCHEMA = {
    "properties": {"uri": {"type": "string", "format": "uri", "description": "Any URI will do."}},
    "required": ["uri"],
}
# A URI template's queries, fragments and path parameters may be left out.
_OPTIONAL_OPERATORS = ("?", "&", "#", ";")


@dataclass(frozen=True)
class Primitive:
    """A tool, a prompt, a resource or a resource template."""

    # The method that calls it.
    method: str
    # As the catalog exposes it. For a resource, its URI or its URI template.
    name: str
    definition: JsonObject = field(default_factory=dict)

    @property
    def is_template(self) -> bool:
        return self.method == READ_RESOURCE and "uriTemplate" in self.definition

    @property
    def takes_uri(self) -> bool:
        """Whether its form is one field for the URI, rather than arguments or variables."""
        return self.method == READ_RESOURCE and self._template is None

    @property
    def title(self) -> str:
        title = as_string(self.definition.get("title")) or self._annotations.get("title")
        if isinstance(title, str):
            return title
        # A resource is listed by its URI, so its name can serve as a title.
        return as_string(self.definition.get("name")) if self.method == READ_RESOURCE else ""

    @property
    def description(self) -> str:
        return as_string(self.definition.get("description"))

    @property
    def is_read_only(self) -> bool:
        return is_read_only(self._annotations)

    @property
    def is_destructive(self) -> bool:
        return self._annotations.get("destructiveHint") is True

    @property
    def is_only_for_apps(self) -> bool:
        return not apps.is_visible_to("model", self.definition)

    @cached_property
    def schema(self) -> JsonObject:
        if self.method == CALL_TOOL:
            return as_object(self.definition.get("inputSchema"))
        if self.method == GET_PROMPT:
            return _prompt_schema(self.definition.get("arguments"))
        return _template_schema(self._template) if self._template else _ANY_URI_SCHEMA

    @cached_property
    def shape(self) -> Shape:
        return shape_of(self.schema)

    @property
    def completion_reference(self) -> JsonObject:
        """The `ref` by which a completion request names it."""
        if self.method == GET_PROMPT:
            return {"type": "ref/prompt", "name": self.name}
        return {"type": "ref/resource", "uri": self.name}

    def params(self, arguments: JsonObject) -> JsonObject:
        """Build the params of a call from the values in its form."""
        if self.method != READ_RESOURCE:
            return {"name": self.name, "arguments": arguments}
        try:
            uri = self._template.expand(arguments) if self._template else arguments.get("uri")
        except (TypeError, ValueError):
            raise Refused(
                "These values cannot be put into the URI template. Use texts, or lists of texts."
            ) from None
        if not isinstance(uri, str) or not uri:
            raise Refused("Type the URI to read.")
        return {"uri": uri}

    def call_template(self, typed: JsonObject, variables: Variables) -> Template | None:
        """Make the template that History keeps of the form's values, if they have variables."""
        if not variables_in(typed):
            return None
        if self.method != READ_RESOURCE:
            return Template(typed, variables.environment_id)
        uri = self.params(typed)["uri"]
        if self._template:
            for _, leaf in leaves(typed):
                for match in REFERENCE.finditer(as_string(leaf)):
                    uri = uri.replace(quote(match[0], safe=""), match[0])
            # A URI template percent-encodes a value, which a variable within a URI does not.
            if variables.in_text(uri) != self.params(variables.in_json(typed))["uri"]:
                return None
        return Template(uri, variables.environment_id)

    def matches(self, words: Sequence[str]) -> bool:
        """Whether each of the casefolded words is in its name, title or description."""
        text = f"{self.name} {self.title} {self.description}".casefold()
        return all(word in text for word in words)

    @property
    def _annotations(self) -> JsonObject:
        return as_object(self.definition.get("annotations"))

    @cached_property
    def _template(self) -> URITemplate | None:
        """The parsed URI template. One that cannot be parsed is edited as a plain URI."""
        try:
            return URITemplate(self.name) if self.is_template else None
        except ValueError:
            return None


def primitives_of(
    catalog: Catalog, method: str, system_resources: Sequence[SystemResource] = ()
) -> Iterator[Primitive]:
    """Yield all that the method can call in the catalog. Only admins get the system resources."""
    if method != READ_RESOURCE:
        for entry in names_for(catalog, method).exposed.values():
            yield Primitive(method, entry.name, entry.definition)
        return
    for definition in catalog.resources.listed:
        yield Primitive(method, definition["uri"], definition)
    for definition in catalog.resources.templates:
        yield Primitive(method, definition["uriTemplate"], definition)
    if catalog.caller.is_admin:
        for resource in system_resources:
            yield Primitive(method, resource.uri, resource.definition)


def is_destructive_tool(catalog: Catalog, name: str) -> bool:
    """Whether the tool with that exposed or original name is marked destructive."""
    entries = catalog.tools.matches(name)
    return bool(entries) and Primitive(CALL_TOOL, name, entries[0].definition).is_destructive


def _prompt_schema(arguments: Any) -> JsonObject:
    by_name = {
        argument["name"]: argument
        for argument in as_objects(arguments)
        if isinstance(argument.get("name"), str)
    }
    properties = {}
    required = []
    for name, argument in by_name.items():
        description = str(argument.get("description") or "")
        properties[name] = {"type": "string", "description": description, COMPLETES: True}
        if argument.get("required") is True:
            required.append(name)
    return {
        "properties": properties,
        "required": required,
        "additionalProperties": {"type": "string"} if properties else {},
    }


def _template_schema(template: URITemplate) -> JsonObject:
    properties: JsonObject = {}
    required = []
    for expression in template.variables:
        is_optional = expression.original.startswith(_OPTIONAL_OPERATORS)
        for name, options in expression.variables:
            if options["explode"]:
                properties[name] = {"type": "array", "items": {"type": "string"}}
            else:
                properties[name] = {"type": "string", COMPLETES: True}
            if not is_optional and name not in required:
                required.append(name)
    return {"properties": properties, "required": required}
