"""A bundle's `operations`: which of a document's operations become tools.

An operation is picked if it fits each of `tags`, `paths` and `methods` that is given, or if it is
in `include`. With only `include`, just those are picked. Nothing in `exclude` is ever picked.
"""

import re
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from registry.lib.jsontext import JsonObject, storable
from registry.protocol import as_list, is_list_of_strings

FILTERS = ("tags", "paths", "methods")
LISTS = (*FILTERS, "include", "exclude")
METHODS = ("GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE")
# Each glob is tried on each operation. The other two lists are only looked up.
MAX_GLOBS = 1000
MAX_NAMED_OPERATIONS = 20_000
MAX_ENTRY_CHARACTERS = 2000
PICK_NOTHING: Mapping[str, list[str]] = {"include": []}


class Operation(NamedTuple):
    method: str
    path: str
    tags: tuple[str, ...]
    summary: str

    @property
    def key(self) -> str:
        """How `include` and `exclude` name it. An operationId may be missing, or repeated."""
        return f"{self.method} {self.path}"


def normalized_key(entry: str) -> str:
    method, _, path = entry.partition(" ")
    return f"{method.upper()} {path}"


def glob_for(tag: str) -> str:
    """Make the glob that fits just this tag, as far as a line of a form can hold it."""
    escaped = re.sub(r"[*?[]", r"[\g<0>]", tag)
    printable = "".join(character if character.isprintable() else "?" for character in escaped)
    return re.sub(r"\A | \Z", "[ ]", printable) or "*"


def _fits_any(text: str, globs: list[str]) -> bool:
    return any(fnmatchcase(text, glob) for glob in globs)


class Selection:
    """Decides on one document's operations, and remembers them for its warnings."""

    def __init__(self, lists: Mapping[str, list[str]]) -> None:
        self._lists = lists
        self._methods = {method.upper() for method in lists.get("methods", [])}
        self._included = set(map(normalized_key, lists.get("include", [])))
        self._excluded = set(map(normalized_key, lists.get("exclude", [])))
        self._takes_only_included = "include" in lists and lists.keys().isdisjoint(FILTERS)
        self.seen: list[Operation] = []

    def picks(self, method: str, path: str, stated: JsonObject) -> bool:
        tags = [str(tag) for tag in as_list(stated.get("tags")) if isinstance(tag, str | int)]
        summary = stated.get("summary") or stated.get("operationId") or ""
        operation = Operation(method.upper(), path, tuple(dict.fromkeys(tags)), str(summary))
        self.seen.append(operation)
        return self._is_picked(operation)

    def may_pick_at(self, path: str) -> bool:
        """For a path whose operations cannot be read: whether any of them might be wanted."""
        if any(f"{method} {path}" in self._included for method in METHODS):
            return True
        return not self._takes_only_included and self._fits_paths(path)

    def fits_paths_and_methods(self, operation: Operation) -> bool:
        fits_methods = not self._methods or operation.method in self._methods
        return fits_methods and self._fits_paths(operation.path)

    def warnings(self) -> Iterator[str]:
        """Name each entry that fits none of the operations seen."""
        present = {
            "tags": {tag for operation in self.seen for tag in operation.tags},
            "paths": {operation.path for operation in self.seen},
        }
        for name, texts in present.items():
            for glob in self._lists.get(name, []):
                if not any(fnmatchcase(text, glob) for text in texts):
                    yield f"operations.{name} has {glob!r}, which matches no operation."
        methods = {operation.method for operation in self.seen}
        for method in self._lists.get("methods", []):
            if method.upper() not in methods:
                yield f"operations.methods has {method!r}, which matches no operation."
        keys = {operation.key for operation in self.seen}
        for name in ("include", "exclude"):
            for entry in self._lists.get(name, []):
                if normalized_key(entry) not in keys:
                    yield f"operations.{name} has {entry!r}, which matches no operation."
        if self._lists and self.seen and not any(map(self._is_picked, self.seen)):
            count = len(self.seen)
            yield f"The setting operations picks none of the document's {count:,} operations."

    def _is_picked(self, operation: Operation) -> bool:
        if operation.key in self._excluded:
            return False
        if operation.key in self._included:
            return True
        if self._takes_only_included or not self.fits_paths_and_methods(operation):
            return False
        globs = self._lists.get("tags")
        return globs is None or any(_fits_any(tag, globs) for tag in operation.tags)

    def _fits_paths(self, path: str) -> bool:
        return "paths" not in self._lists or _fits_any(path, self._lists["paths"])


def selection_faults(lists: Mapping[str, Any]) -> Iterator[str]:
    """Yield a message for each fault, which starts with the list's name."""
    for name, entries in lists.items():
        if name not in LISTS:
            similar = get_close_matches(str(name), LISTS, n=1)
            advice = f"Did you mean {similar[0]}?" if similar else f"Use {', '.join(LISTS)}."
            yield f"{str(name)[:100]}: There is no such list. {advice}"
        elif fault := _list_fault(name, entries):
            yield f"{name}: {fault}"


def _list_fault(name: str, entries: Any) -> str | None:
    if not is_list_of_strings(entries):
        return "This must be a list of strings."
    if name in FILTERS and not entries:
        return "No operation fits an empty list. Leave it out to allow any."
    limit = MAX_GLOBS if name in FILTERS else MAX_NAMED_OPERATIONS
    if len(entries) > limit:
        return f"It has more than the limit of {limit:,} entries."
    return next(filter(None, (_entry_fault(name, entry) for entry in entries)), None)


def _entry_fault(name: str, entry: str) -> str | None:
    if len(entry) > MAX_ENTRY_CHARACTERS:
        return f"An entry can have at most {MAX_ENTRY_CHARACTERS:,} characters."
    if not entry.strip() or storable(entry) != entry or len(entry.splitlines()) > 1:
        return f"{entry!r} must be text on one line."
    if name == "methods" and entry.upper() not in METHODS:
        return f"{entry!r} is not one of {', '.join(METHODS)}."
    if name == "paths" and entry[0] not in "/*?[":
        return f"{entry!r} can match no path. Start it with / or *."
    # A document may have further methods, which are never sent but can be ticked.
    if name not in FILTERS and not re.match(r"[\w-]+ /", entry):
        return f"{entry!r} must be a method and a path, such as GET /pets/{{id}}."
    return None
