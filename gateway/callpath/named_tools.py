"""Finding the tool that a model has named, and checking its arguments.

The errors say enough for the model to correct itself.
"""

import asyncio
from collections import Counter
from difflib import get_close_matches
from typing import Any

from gateway.callpath.path import CallPath
from gateway.callpath.refused_calls import invalid_call, unknown_call
from registry.catalog.catalogs import Catalog
from registry.catalog.exposure import Exposed
from registry.catalog.names import META_TOOLS
from registry.lib import jsontext
from registry.lib.jsontext import JsonObject
from registry.sources.base import Peer, TwoSpellings

SEARCH, EXECUTE = META_TOOLS
MAX_SUGGESTIONS = 5
MAX_CANDIDATES = 200
# A longer number is cut to this many digits. It is then still above any limit or offset.
MAX_DIGITS = 18


class InvalidCall(Exception):
    """A model's mistake in a call. The message becomes the tool's error."""


def as_arguments(value: Any) -> JsonObject:
    """Read the arguments. Models often send an object as a string of JSON."""
    if isinstance(value, str):
        try:
            value = jsontext.parse(value) if value.strip() else None
        except jsontext.InvalidJson as error:
            raise InvalidCall(
                f"arguments must be an object. The string that was sent is {error}."
            ) from None
    if not isinstance(value, dict | None):
        raise InvalidCall("arguments must be an object.")
    return value or {}


def whole_number(arguments: JsonObject, name: str, *, default: int, minimum: int) -> int:
    """Read an argument that is a whole number. Models also send one as "3" or 3.0."""
    value = arguments.get(name)
    if value is None:
        return default
    digits = str(value).removesuffix(".0")
    if digits.isascii() and digits.isdigit():
        number = int(digits.lstrip("0")[:MAX_DIGITS] or 0)
        if number >= minimum:
            return number
    raise InvalidCall(f"{name} must be a whole number, {minimum} or more.")


async def resolve(
    path: CallPath, catalog: Catalog, arguments: JsonObject, peer: Peer
) -> tuple[Exposed, JsonObject]:
    """Turn `{name, arguments}` into the tool and its checked arguments. Raises InvalidCall."""
    if not isinstance(name := arguments.get("name"), str) or not name:
        raise InvalidCall(f"name must be the name of a tool. Find one with {SEARCH}.")
    match catalog.tools.for_models.matches(name):
        case []:
            await path.record_refused(unknown_call(catalog, "tools/call", name, peer))
            suggestion = await asyncio.to_thread(_suggestion, catalog, name[:200])
            raise InvalidCall(f"Unknown tool: {name[:200]}. {suggestion}")
        case [tool]:
            pass
        case several:
            await path.record_refused(unknown_call(catalog, "tools/call", name, peer))
            raise InvalidCall(
                f"The name {name} is ambiguous. Use one of: {', '.join(t.name for t in several)}."
            )
    inner: JsonObject = {}
    try:
        inner = as_arguments(arguments.get("arguments"))
        if "arguments" not in arguments:
            misplaced = (arguments.keys() - {"name"}) & set(tool.item.text.parameters)
            if misplaced:
                raise InvalidCall(f"Put {', '.join(sorted(misplaced))} inside arguments.")
        if violations := tool.item.argument_check.violations(tool.item.in_listed_spelling(inner)):
            raise InvalidCall(f"{'; '.join(violations)}.")
    except (InvalidCall, TwoSpellings) as error:
        fault = f"Invalid arguments for {tool.name}: {error}"
        await path.record_refused(invalid_call(catalog, tool, inner, peer, fault))
        schema = jsontext.to_text(tool.item.definition["inputSchema"])
        raise InvalidCall(f"{fault} Its inputSchema is: {schema}") from None
    return tool, inner


def _suggestion(catalog: Catalog, name: str) -> str:
    advice = f"{SEARCH} finds tools by what they do."
    if similar := _similar_names(catalog, name.lower()):
        return f"Did you mean: {', '.join(similar)}? {advice}"
    return advice


def _similar_names(catalog: Catalog, name: str) -> list[str]:
    names_by_spelling: dict[str, list[str]] = {}
    for tool in catalog.tools.for_models.exposed.values():
        for spelling in {tool.name.lower(), tool.item.name.lower()}:
            names_by_spelling.setdefault(spelling, []).append(tool.name)
    # Comparing with each of thousands in full would take seconds.
    trigrams = {name[start : start + 3] for start in range(len(name))}
    shared_trigrams = Counter[str]()
    for spelling in names_by_spelling:
        shared_trigrams[spelling] = sum(trigram in spelling for trigram in trigrams)
    candidates = [spelling for spelling, _ in shared_trigrams.most_common(MAX_CANDIDATES)]
    closest = get_close_matches(name, candidates, MAX_SUGGESTIONS)
    names = (each for spelling in closest for each in names_by_spelling[spelling])
    return list(dict.fromkeys(names))[:MAX_SUGGESTIONS]
