"""The texts that search takes from a tool's definition, to embed them and to index their words."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from registry.lib.jsontext import JsonObject
from registry.protocol import as_object
from registry.search.words import name_words, terms

# Far more than a model reads, and enough to keep a huge description from slowing the index.
MAX_TEXT_LENGTH = 8000
MAX_HINTS = 20
MAX_STRING_LENGTH = 500
# More examples than this add no further weight, so that they cannot drown the description.
ENOUGH_EXAMPLES = 3


def _strings(value: Any) -> list[str]:
    """Take the strings of a list, or a single string, and leave the empty ones out."""
    listed = value if isinstance(value, list) else [value]
    stripped = [entry.strip() for entry in listed if isinstance(entry, str)]
    return [text[:MAX_STRING_LENGTH] for text in stripped if text]


def _merged(*lists: Any) -> list[str]:
    merged = [text for each in lists for text in _strings(each)]
    return list(dict.fromkeys(merged))[:MAX_HINTS]


@dataclass(frozen=True)
class ToolText:
    name: str
    title: str
    description: str
    parameters: list[str]
    parameter_details: str
    examples: list[str]
    tags: list[str]

    @classmethod
    def of(cls, definition: JsonObject, hints: JsonObject) -> "ToolText":
        """Read a definition. `hints` adds the portal's examples and tags to those in _meta."""
        meta = as_object(definition.get("_meta"))
        properties = as_object(definition["inputSchema"].get("properties"))
        details = []
        for schema in map(as_object, properties.values()):
            details += _strings(schema.get("description")) + _strings(schema.get("enum"))
        return cls(
            name=definition["name"],
            title=definition.get("title", "")[:MAX_TEXT_LENGTH],
            description=definition.get("description", "")[:MAX_TEXT_LENGTH],
            parameters=list(properties),
            parameter_details=" ".join(details)[:MAX_TEXT_LENGTH],
            examples=_merged(
                hints.get("exampleQueries"),
                meta.get("exampleQueries"),
                hints.get("writtenExamples"),
            ),
            tags=_merged(hints.get("tags"), meta.get("tags")),
        )

    @property
    def name_words(self) -> str:
        return name_words(self.name)

    @property
    def example_strength(self) -> float:
        """How far its examples count, from 0 to 1."""
        return math.sqrt(min(len(self.examples), ENOUGH_EXAMPLES) / ENOUGH_EXAMPLES)

    @cached_property
    def example_terms(self) -> list[set[str]]:
        return [found for example in self.examples if (found := set(terms(example)))]

    @property
    def for_hybrid(self) -> str:
        """The text to embed. It lacks the bundle's ID, which would pull its tools together."""
        tags = f" ({', '.join(self.tags)})" if self.tags else ""
        parameters = f" Parameters: {', '.join(self.parameters)}" if self.parameters else ""
        described = self.description or self.title
        return f"{self.name_words}{tags}: {described}{parameters}"[:MAX_TEXT_LENGTH]

    @property
    def for_classic(self) -> str:
        return f"{self.name}: {self.description}"

    @property
    def keyword_fields(self) -> list[tuple[float, str]]:
        """The texts for keyword search, each with its weight. The name comes first."""
        return [
            (2, self.name),
            (2, " ".join(self.tags)),
            (1, f"{self.title} {self.description}"),
            (1, " ".join(self.examples)),
            (0.5, " ".join(self.parameters)),
            (0.25, self.parameter_details),
        ]
