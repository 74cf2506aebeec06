"""What search reads of a tool."""

from dataclasses import dataclass
from typing import Any

from registry.lib.jsontext import JsonObject
from registry.protocol import as_object
from registry.search.words import name_words

# Far more than a model reads, and enough to keep a huge description from slowing the index.
MAX_TEXT_LENGTH = 8000
MAX_HINTS = 20


def _strings(value: Any) -> list[str]:
    listed = value if isinstance(value, list) else [value]
    return [entry.strip()[:500] for entry in listed if isinstance(entry, str) and entry.strip()]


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
        """`hints` has an admin's exampleQueries and tags. They add to those in _meta."""
        meta = as_object(definition.get("_meta"))
        examples, tags = (
            list(dict.fromkeys(_strings(hints.get(key)) + _strings(meta.get(key))))[:MAX_HINTS]
            for key in ("exampleQueries", "tags")
        )
        properties = as_object(definition["inputSchema"].get("properties"))
        details = [
            detail
            for schema in map(as_object, properties.values())
            for detail in _strings(schema.get("description")) + _strings(schema.get("enum"))
        ]
        return cls(
            definition["name"],
            definition.get("title", "")[:MAX_TEXT_LENGTH],
            definition.get("description", "")[:MAX_TEXT_LENGTH],
            list(properties),
            " ".join(details)[:MAX_TEXT_LENGTH],
            examples,
            tags,
        )

    @property
    def name_words(self) -> str:
        return name_words(self.name)

    @property
    def for_hybrid(self) -> str:
        """Without the bundle's ID, which would pull all of its tools together."""
        tags = f" ({', '.join(self.tags)})" if self.tags else ""
        parameters = f" Parameters: {', '.join(self.parameters)}" if self.parameters else ""
        described = self.description or self.title
        return f"{self.name_words}{tags}: {described}{parameters}"[:MAX_TEXT_LENGTH]

    @property
    def for_classic(self) -> str:
        return f"{self.name}: {self.description}"

    @property
    def keyword_fields(self) -> list[tuple[float, str]]:
        """Each with its weight."""
        return [
            (2, self.name),
            (2, " ".join(self.tags)),
            (1, f"{self.title} {self.description}"),
            (1, " ".join(self.examples)),
            (0.5, " ".join(self.parameters)),
            (0.25, self.parameter_details),
        ]
