"""One object's change, as a plan shows it: with no secret, and no value of a placeholder."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from portal.apply.kinds import Kind
from registry.lib.addresses import MASK
from registry.lib.documents import InvalidDocument, plain_text
from registry.lib.jsontext import JsonObject
from registry.protocol import as_object
from registry.secrets.redaction import REDACTED, Redactor
from registry.transfer.differences import Difference
from registry.transfer.placeholder_syntax import values_named_in
from testbench.json_values import leaves
from testbench.variables import map_strings


def redactor_of(source: bytes | str, values: Mapping[str, str]) -> Redactor:
    """A placeholder's value is no less secret where the file puts it into a plain member."""
    try:
        return Redactor(values_named_in(plain_text(source), values).values())
    except InvalidDocument:
        return Redactor()


@dataclass(frozen=True)
class Change:
    kind: Kind
    name: str
    action: str
    differences: list[Difference] = field(default_factory=list)
    # As the file has them, with their placeholders.
    members: JsonObject = field(default_factory=dict)
    # For a deletion: what happens to the rows that refer to it.
    effects: list[str] = field(default_factory=list)

    def as_json(self, redactor: Redactor, values: Mapping[str, str]) -> JsonObject:
        fields = (self._without_values(each, values) for each in self.differences)
        return {
            "kind": self.kind.name,
            "name": self.name,
            "action": self.action,
            "fields": [_redacted(each, redactor).as_json() for each in fields],
            **({"effects": self.effects} if self.effects else {}),
        }

    def _without_values(self, difference: Difference, values: Mapping[str, str]) -> Difference:
        """Where a placeholder was filled, the earlier value is the secret that is still in use."""
        texts = [str(leaf) for _, leaf in leaves(self._written_at(difference.path))]
        filled = [value for text in texts for value in values_named_in(text, values).values()]
        if not filled or difference.before == difference.after:
            return difference

        def hide(text: str, path: object) -> str:
            for value in sorted(filled, key=len, reverse=True):
                text = text.replace(value, REDACTED)
            return text

        before = difference.before if difference.before in (None, "", MASK) else REDACTED
        return replace(difference, before=before, after=map_strings(difference.after, hide))

    def _written_at(self, path: str) -> Any:
        member, _, key = path.partition(".")
        written = self.members.get(member)
        if key and isinstance(written, list):
            return [entry for entry in written if as_object(entry).get("name") == key]
        return as_object(written).get(key) if key else written


def _redacted(difference: Difference, redactor: Redactor) -> Difference:
    member, _, key = difference.path.partition(".")

    def redact(value: Any) -> Any:
        # A pinned argument may be a secret by its name.
        if member == "arguments":
            return redactor.record({key: value}).popitem()[1]
        return redactor.record(value)

    return replace(difference, before=redact(difference.before), after=redact(difference.after))
