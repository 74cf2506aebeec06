"""`check --baseline`: the portal's diff, against a file in the server's own repository."""

from operator import itemgetter
from pathlib import Path

from portal.cli import inputs
from registry.changes import diff
from registry.lib import jsontext
from registry.lib.documents import InvalidDocument, read_document
from registry.lib.jsontext import JsonObject
from registry.secrets.redaction import Redactor
from registry.sources.base import Contents
from testbench.checker.grading import Examination
from testbench.raw_client.client import quoted
from testbench.refusals import Refused
from testbench.suites.reports import Result

NAME = "Baseline"
MAX_SHOWN = 100

_KEYS = {"tools": "name", "prompts": "name", "resources": "uri", "resourceTemplates": "uriTemplate"}


class Baseline:
    def __init__(self, path: Path, *, updates: bool) -> None:
        self._path = path
        self._updates = updates
        self._known = None if updates or not path.exists() else _read(path)

    def judge(self, exam: Examination, redactor: Redactor, *, is_sound: bool) -> Result:
        listed = {kind: exam.listed.get(kind, []) for kind in _KEYS}
        found: JsonObject = {k: sorted(listed[k], key=itemgetter(key)) for k, key in _KEYS.items()}
        instructions = exam.client.greeting.get("instructions")
        found["instructions"] = instructions if isinstance(instructions, str) else ""
        found = redactor.reply(found)
        if self._known is not None:
            changes = diff.compare(_contents(self._known), _contents(found))
            return _verdict(changes, is_strict=exam.options.is_strict)
        if not is_sound:
            return Result(NAME, "skip", "A check that fails writes none.")
        try:
            self._path.write_text(jsontext.to_indented_text(found) + "\n", "utf-8")
        except OSError as error:
            return Result(NAME, "fail", f"{self._path} could not be written: {error.strerror}.")
        if self._updates:
            return Result(NAME, "pass", f"Wrote {self._path}.")
        return Result(
            NAME, "warn", f"There was none to compare with. Wrote {self._path}: commit it."
        )


def _read(path: Path) -> JsonObject:
    try:
        known = read_document(inputs.read_text(path))
    except InvalidDocument as error:
        raise Refused(f"{path}: It is {error}.") from None
    for kind, key in _KEYS.items():
        entries = known.get(kind) if isinstance(known, dict) else None
        if not isinstance(entries, list) or not all(
            isinstance(entry, dict) and isinstance(entry.get(key), str) for entry in entries
        ):
            raise Refused(f"{path}: It has no usable {kind}. --update-baseline writes it anew.")
    return dict(known)


def _contents(stored: JsonObject) -> Contents:
    tools, prompts, resources, templates = (stored[kind] for kind in _KEYS)
    return Contents(tools, prompts, resources, templates, stored.get("instructions", ""))


def _verdict(changes: list[diff.Change], *, is_strict: bool) -> Result:
    if not changes:
        return Result(NAME, "pass", "Nothing has changed.")
    lines = []
    for change in sorted(changes, key=lambda change: not change.breaking)[:MAX_SHOWN]:
        said = change.as_json()
        marks = "".join(f" [{mark}]" for mark in ["breaking"] * change.breaking + change.flags)
        values = f": {quoted(said['before'], 80)} -> {quoted(said['after'], 80)}" * bool(
            change.path
        )
        lines.append(
            " ".join(filter(None, (change.name, said["path"], change.kind))) + values + marks
        )
    breaking = sum(change.breaking for change in changes)
    summary = f"Changes: {len(changes)}, breaking: {breaking}. --update-baseline accepts them."
    is_flagged = any(change.flags for change in changes)
    if breaking or (is_flagged and is_strict):
        return Result(NAME, "fail", "\n".join([summary, *lines]))
    return Result(NAME, "warn" if is_flagged else "pass", "\n".join([summary, *lines]))
