"""A call's template: its arguments or its URI with each {{variable}} by name.

The template of a call from a form is what was typed. Any other call has one if it holds the value
of a secret variable, which is then replaced by its name. No template holds a secret.
"""

import re
from collections.abc import Iterator
from typing import Any

from gateway.callpath.records import CallRecord, SecretVariable, Template
from gateway.records.bodies import BODY_CHARACTERS
from registry.lib import jsontext
from registry.lib.jsontext import JsonPath
from registry.lib.large_json.writing import start_of
from registry.lib.references import REFERENCE, escaped_text, names_in, reference_to
from registry.masking.stored import masked
from registry.secrets.redaction import REDACTED, Redactor, is_secret_member

# What may stand beside a variable in a member such as "authorization".
_SCHEME_OR_SEPARATOR = re.compile(r"(?:(?:Bearer|Basic|Token) )?[ :;]*", re.IGNORECASE)


def stored_template(call: CallRecord) -> str | None:
    """Return the JSON to store, or None if the call used no variable or is too large."""
    sent: Any = call.name if call.method == "resources/read" else call.arguments
    template = call.template or _template_from_secrets(call, sent)
    if template is None or not _fits(template.typed):
        return None
    typed = template.typed
    if isinstance(typed, str) and call.template:
        # It was typed as the caller knows it, and is stored as the upstream does.
        typed = typed.removeprefix(call.exposed_name.removesuffix(call.name))
    return jsontext.to_text(
        {
            "typed": masked(_redacted(typed, call.redactor), call.masks),
            "environmentId": template.environment_id,
            "jsonPaths": list(_paths_read_as_json(typed, sent)),
        }
    )


def _fits(value: Any) -> bool:
    return len(start_of(value, BODY_CHARACTERS + 1)) <= BODY_CHARACTERS


def _template_from_secrets(call: CallRecord, sent: Any) -> Template | None:
    secrets = [each for each in call.caller.secrets if isinstance(each, SecretVariable)]
    if not secrets or not _fits(sent):
        return None
    naming = _Naming(secrets)
    typed = naming.in_json(sent)
    # An open connection may still hold the secrets of an environment that was chosen earlier.
    environment_ids = {secret.environment_id for secret in naming.used}
    return Template(typed, environment_ids.pop()) if len(environment_ids) == 1 else None


class _Naming:
    """Replaces the values of secret variables with their names."""

    def __init__(self, secrets: list[SecretVariable]) -> None:
        self.used: list[SecretVariable] = []
        self._secrets: dict[str, SecretVariable] = {secret: secret for secret in secrets}
        longest_first = "|".join(map(re.escape, sorted(secrets, key=len, reverse=True)))
        # After a backslash, a reference would be plain text.
        self._pattern = re.compile(rf"(?<!\\)({longest_first})")

    def in_json(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self.in_json(member) for key, member in value.items()}
        if isinstance(value, list):
            return list(map(self.in_json, value))
        if isinstance(value, str):
            # split() puts the secrets that it finds at the odd positions.
            parts = enumerate(self._pattern.split(value))
            return "".join(self._name(part) if n % 2 else escaped_text(part) for n, part in parts)
        if type(value) in (int, float) and str(value) in self._secrets:
            return self._name(str(value))
        return value

    def _name(self, value: str) -> str:
        self.used.append(self._secrets[value])
        return reference_to(self._secrets[value].name)


def _redacted(typed: Any, redactor: Redactor) -> Any:
    """Redact as a record is, except where only variables stand in a secret's place."""
    if isinstance(typed, dict):
        redacted = {}
        for key, member in typed.items():
            is_secret = is_secret_member(key, member) and not _has_only_variables(member)
            new_key = redactor.for_pages(key)
            redacted[new_key] = REDACTED if is_secret else _redacted(member, redactor)
        return redacted
    if isinstance(typed, list):
        return [_redacted(item, redactor) for item in typed]
    if isinstance(typed, str) and names_in(typed):
        # The patterns pass over what is redacted already, so they find only what was typed out.
        probe = REFERENCE.sub(lambda match: match[0] if match["escape"] else REDACTED, typed)
        redacted_probe = redactor.text(probe)
        return typed if redacted_probe == probe else redacted_probe
    return redactor.record(typed)


def _has_only_variables(typed: Any) -> bool:
    if isinstance(typed, dict | list):
        return all(map(_has_only_variables, typed.values() if isinstance(typed, dict) else typed))
    if not isinstance(typed, str) or not names_in(typed):
        return False
    rest = REFERENCE.sub(lambda match: match["escape"], typed)
    return _SCHEME_OR_SEPARATOR.fullmatch(rest) is not None


def _paths_read_as_json(typed: Any, sent: Any, path: JsonPath = ()) -> Iterator[JsonPath]:
    """Find where a variable was sent as a number or other JSON, rather than as a text."""
    if isinstance(typed, str) and not isinstance(sent, str):
        yield path
    elif isinstance(typed, dict):
        # A path must not give away a key that is redacted, so it counts members.
        for index, (key, member) in enumerate(typed.items()):
            yield from _paths_read_as_json(member, sent[key], (*path, index))
    elif isinstance(typed, list):
        for index, item in enumerate(typed):
            yield from _paths_read_as_json(item, sent[index], (*path, index))
