"""`check --baseline`: comparing a server with a file in its own repository, as a sync would."""

from operator import itemgetter
from pathlib import Path
from typing import Any

from portal.cli import inputs
from registry.changes import diff
from registry.lib import jsontext
from registry.lib.documents import InvalidDocument, read_document
from registry.lib.jsontext import JsonObject
from registry.secrets.redaction import Redactor
from registry.sources.base import Contents
from testbench.checker.grading import CheckContext
from testbench.raw_client.client import quoted
from testbench.refusals import Refused
from testbench.suites.reports import Result

RESULT_NAME = "Baseline"
MAX_CHANGES_SHOWN = 100
MAX_VALUE_LENGTH = 80

# The lists of a baseline, and the member that identifies an entry of each.
_KEYS = {"tools": "name", "prompts": "name", "resources": "uri", "resourceTemplates": "uriTemplate"}


class Baseline:
    def __init__(self, path: Path, *, updates: bool) -> None:
        self._path = path
        self._updates = updates
        self._stored = _read(path) if not updates and path.exists() else None

    def compare_or_write(
        self, examination: CheckContext, redactor: Redactor, *, has_failed: bool
    ) -> Result:
        """Compare the server with the file, or write the file if it is new or to be updated."""
        current = redactor.reply(_as_baseline(examination))
        if self._stored is not None:
            changes = diff.compare(_as_contents(self._stored), _as_contents(current))
            return _result_of(changes, is_strict=examination.options.is_strict)
        if has_failed:
            return Result(RESULT_NAME, "skip", "No baseline was written, since the check failed.")
        return self._write(current)

    def _write(self, baseline: JsonObject) -> Result:
        try:
            self._path.write_text(jsontext.to_indented_text(baseline) + "\n", "utf-8")
        except OSError as error:
            detail = f"{self._path} could not be written: {error.strerror}."
            return Result(RESULT_NAME, "fail", detail)
        if self._updates:
            return Result(RESULT_NAME, "pass", f"Wrote {self._path}.")
        detail = f"There was no baseline to compare with. Wrote {self._path}: commit it."
        return Result(RESULT_NAME, "warn", detail)


def _as_baseline(examination: CheckContext) -> JsonObject:
    baseline: JsonObject = {
        kind: sorted(examination.listed.get(kind, []), key=itemgetter(key))
        for kind, key in _KEYS.items()
    }
    instructions = examination.client.greeting.get("instructions")
    baseline["instructions"] = instructions if isinstance(instructions, str) else ""
    return baseline


def _read(path: Path) -> JsonObject:
    try:
        document = read_document(inputs.read_text(path), allow_yaml=False)
    except InvalidDocument as error:
        raise Refused(f"{path}: It is {error}.") from None
    for kind, key in _KEYS.items():
        if not isinstance(document, dict) or not _is_list_with_key(document.get(kind), key):
            raise Refused(
                f"{path}: It has no valid list of {kind}. Write it again with --update-baseline."
            )
    return dict(document)


def _is_list_with_key(entries: Any, key: str) -> bool:
    if not isinstance(entries, list):
        return False
    return all(isinstance(entry, dict) and isinstance(entry.get(key), str) for entry in entries)


def _as_contents(baseline: JsonObject) -> Contents:
    return Contents(
        baseline["tools"],
        baseline["prompts"],
        baseline["resources"],
        baseline["resourceTemplates"],
        baseline.get("instructions", ""),
    )


def _result_of(changes: list[diff.Change], *, is_strict: bool) -> Result:
    if not changes:
        return Result(RESULT_NAME, "pass", "Nothing has changed.")
    breaking = [change for change in changes if change.breaking]
    harmless = [change for change in changes if not change.breaking]
    shown = (breaking + harmless)[:MAX_CHANGES_SHOWN]
    summary = f"Changes: {len(changes)}, breaking: {len(breaking)}. --update-baseline accepts them."
    detail = "\n".join([summary, *map(_describe, shown)])
    is_flagged = any(change.flags for change in changes)
    if breaking or (is_flagged and is_strict):
        return Result(RESULT_NAME, "fail", detail)
    return Result(RESULT_NAME, "warn" if is_flagged else "pass", detail)


def _describe(change: diff.Change) -> str:
    members = change.as_json()
    line = " ".join(part for part in (change.name, members["path"], change.kind) if part)
    if change.path:
        before = quoted(members["before"], MAX_VALUE_LENGTH)
        after = quoted(members["after"], MAX_VALUE_LENGTH)
        line += f": {before} -> {after}"
    if change.breaking:
        line += " [breaking]"
    for flag in change.flags:
        line += f" [{flag}]"
    return line
