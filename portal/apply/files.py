"""Reading the file that is applied, and noting each problem with its line."""

import re
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

from portal.apply.kinds import KINDS, Kind
from registry.lib.documents import InvalidDocument, lines_in, read_document
from registry.lib.jsontext import JsonObject, storable

MAX_ENTRIES = 20_000

# The keys and positions that lead from the top of the file to a value.
Path = tuple[str | int, ...]


@dataclass
class Entry:
    kind: Kind
    name: str
    members: JsonObject
    path: Path
    key: Hashable = None


@dataclass
class Problem:
    message: str
    path: Path = ()
    entry: Entry | None = None
    is_error: bool = True
    line: int | None = None

    def as_json(self) -> JsonObject:
        return {
            "severity": "error" if self.is_error else "warning",
            "line": self.line,
            "kind": self.entry and self.entry.kind.name,
            "name": self.entry and storable(self.entry.name),
            "message": storable(self.message),
        }


@dataclass
class File:
    source: bytes | str
    # Only for the kinds whose list it has.
    entries: dict[Kind, list[Entry]] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)

    @property
    def has_errors(self) -> bool:
        return any(problem.is_error for problem in self.problems)

    def note(self, entry: Entry, place: Path, message: str, *, is_error: bool = True) -> None:
        """Note a problem at a place within an entry."""
        steps = [f"item {step + 1}" if isinstance(step, int) else step for step in place]
        problem = Problem(": ".join([*steps, message]), (*entry.path, *place), entry, is_error)
        self.problems.append(problem)

    def problems_by_line(self) -> list[Problem]:
        if placed := [problem for problem in self.problems if problem.path]:
            lines = lines_in(self.source, [problem.path for problem in placed])
            for problem, line in zip(placed, lines, strict=True):
                problem.line = line
        return sorted(self.problems, key=lambda problem: problem.line or 0)


def read(source: bytes | str) -> File:
    file = File(source)
    try:
        document = read_document(source, unique_keys=True)
    except InvalidDocument as error:
        place = re.search(r"line (\d{1,9})", str(error))
        file.problems.append(
            Problem(f"The file is {error}.", line=int(place[1]) if place else None)
        )
        return file
    kinds = {kind.list_name: kind for kind in KINDS}
    lists = ", ".join(kinds)
    if not isinstance(document, dict) or not document:
        fault = "is not a mapping of lists" if document else "is empty"
        file.problems.append(
            Problem(f"The file {fault}. It needs one or more of: {lists}.", line=1)
        )
        return file
    for name, listed in document.items():
        if name not in kinds:
            similar = get_close_matches(name, kinds, n=1)
            advice = f"Did you mean {similar[0]}?" if similar else f"Use {lists}."
            if name in ("mcpServers", "servers"):
                advice = "For an MCP client's configuration, use `toolwharf import`."
            file.problems.append(Problem(f"There is no list {name[:100]!r}. {advice}", (name,)))
        elif not isinstance(listed, list):
            file.problems.append(
                Problem(f"{name} must be a list. For none, write {name}: [].", (name,))
            )
        elif len(listed) > MAX_ENTRIES:
            file.problems.append(Problem(f"{name} has more than {MAX_ENTRIES:,} entries.", (name,)))
        else:
            file.entries[kinds[name]] = _distinct(
                file, kinds[name], list(_named(file, kinds[name], listed))
            )
    return file


def _named(file: File, kind: Kind, listed: list[Any]) -> Iterator[Entry]:
    for position, members in enumerate(listed):
        path = (kind.list_name, position)
        name = members.get(kind.name_member) if isinstance(members, dict) else None
        if isinstance(name, str) and name.strip():
            # The API trims a name too.
            members[kind.name_member] = name.strip()
            yield Entry(kind, name.strip(), members, path)
        else:
            message = (
                f"Each entry of {kind.list_name} must be a mapping with a {kind.name_member} "
                "that is text."
            )
            file.problems.append(Problem(message, path))


def _distinct(file: File, kind: Kind, entries: list[Entry]) -> list[Entry]:
    all_members = [entry.members for entry in entries]
    for position, member, message in kind.faults_together(all_members):
        file.note(entries[position], (member,), message)
    by_key: dict[Hashable, Entry] = {}
    for entry, key in zip(entries, kind.keys_of(all_members), strict=True):
        entry.key = key
        if by_key.setdefault(key, entry) is not entry:
            file.note(entry, (), f"The file has this {kind.name} twice.")
    return list(by_key.values())
