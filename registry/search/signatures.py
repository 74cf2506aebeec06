"""A tool in one line, for a brief search: its signature and its first sentence."""

import re
from typing import Any

from registry.lib import jsontext
from registry.lib.jsontext import JsonObject
from registry.protocol import as_list, as_object

# Past these limits a line has "…", and the agent can ask for the whole definition.
ARGUMENT_LEVELS = 2
RESULT_LEVELS = 3
MAX_MEMBERS = 16
MAX_CHOICES = 8
MAX_TYPE_CHARACTERS = 400
MAX_SENTENCE_CHARACTERS = 160
# References and unions may lead in a circle.
MAX_SCHEMAS_READ = 150

_TYPE_NAMES = {
    "string": "str",
    "integer": "int",
    "number": "float",
    "boolean": "bool",
    "null": "None",
    "array": "list",
    "object": "dict",
}
_SENTENCE_END = re.compile(r"(?<!e\.g)(?<!i\.e)[.!?](?=\s|$)|[\u3002\uff01\uff1f]|\n\s*\n")


def brief_line(tool: JsonObject) -> str:
    """Such as `shop__find(city: str, limit?: int) -> {names: list[str]}  # Find shops.`"""
    schema = tool["inputSchema"]
    line = f"{tool['name']}({_Types(schema).members(schema, ARGUMENT_LEVELS)})"
    if output := as_object(tool.get("outputSchema")):
        line += f" -> {_cut(_Types(output).of(output, RESULT_LEVELS), MAX_TYPE_CHARACTERS)}"
    line = " ".join(line.split())
    sentence = _first_sentence(tool.get("description") or tool.get("title") or "")
    return f"{line}  # {sentence}" if sentence else line


def _first_sentence(text: str) -> str:
    text = text[: 10 * MAX_SENTENCE_CHARACTERS].strip()
    end = _SENTENCE_END.search(text)
    return _cut(" ".join(text[: end.end() if end else None].split()), MAX_SENTENCE_CHARACTERS)


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 1]}…"


class _Types:
    """Writes the parts of one JSON Schema much as Python writes types."""

    def __init__(self, root: JsonObject) -> None:
        self._root = root
        self._schemas_read = 0

    def members(self, schema: JsonObject, levels: int) -> str:
        properties = as_object(schema.get("properties"))
        required = set(map(str, as_list(schema.get("required"))))
        names = sorted(properties, key=lambda name: name not in required)
        written = []
        for name in names[:MAX_MEMBERS]:
            type_name = _cut(self.of(properties[name], levels), MAX_TYPE_CHARACTERS)
            written.append(f"{name[:100]}{'' if name in required else '?'}: {type_name}")
        if len(names) > MAX_MEMBERS:
            written.append("…")
        return ", ".join(written)

    def of(self, stated: Any, levels: int) -> str:
        """`levels` is how many objects, one within the other, are still spelled out."""
        self._schemas_read += 1
        if self._schemas_read > MAX_SCHEMAS_READ:
            return "…"
        schema = as_object(stated)
        if isinstance(reference := schema.get("$ref"), str):
            return self.of(self._referred_to(reference), levels)
        values = [schema["const"]] if "const" in schema else as_list(schema.get("enum"))
        if values:
            return _union([jsontext.to_text(value) for value in values[: MAX_CHOICES + 1]])
        kind = schema.get("type")
        if choices := as_list(schema.get("anyOf") or schema.get("oneOf")):
            return _union([self.of(choice, levels) for choice in choices[: MAX_CHOICES + 1]])
        if isinstance(kind, list):
            kinds = kind[: len(_TYPE_NAMES)]
            return _union([self.of(schema | {"type": str(each)}, levels) for each in kinds])
        if len(parts := as_list(schema.get("allOf"))) == 1 and not kind:
            return self.of(parts[0], levels)
        if kind == "array" and schema.get("items"):
            return f"list[{self.of(schema['items'], levels)}]"
        if kind in ("object", None) and schema.get("properties"):
            return f"{{{self.members(schema, levels - 1)}}}" if levels else "dict"
        return _TYPE_NAMES.get(str(kind), "any")

    def _referred_to(self, reference: str) -> Any:
        found: Any = self._root
        for name in reference.split("/")[1:]:
            found = as_object(found).get(name)
        return found if reference.startswith("#") else None


def _union(choices: list[str]) -> str:
    distinct = list(dict.fromkeys(choices))
    if len(distinct) > MAX_CHOICES:
        distinct[MAX_CHOICES:] = ["…"]
    return "|".join(distinct)
