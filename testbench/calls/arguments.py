"""Turning what an editor holds into the arguments of a call, and finding what is wrong with it."""

from dataclasses import dataclass, field
from typing import Any

from gateway.records.bodies import has_gap
from registry.lib import jsontext
from registry.lib.jsontext import JsonObject, JsonPath
from registry.lib.schemas import SchemaCheck
from testbench.forms.editor import Editor, FieldError
from testbench.forms.fields import ASK_AGAIN
from testbench.json_values import as_string, dotted_path, leaves
from testbench.refusals import Refused
from testbench.variables import Variables


@dataclass(frozen=True)
class Arguments:
    value: JsonObject = field(default_factory=dict)
    # With any of these, nothing can be sent.
    errors: list[FieldError] = field(default_factory=list)
    # Where the value breaks the schema. The user may send it anyway.
    violations: list[FieldError] = field(default_factory=list)


def prepare_arguments(editor: Editor, schema: JsonObject, variables: Variables) -> Arguments:
    """Resolve the variables in the editor's value, and check it against the schema."""
    errors = editor.json_errors or _value_errors(editor, variables)
    if errors:
        return Arguments(errors=errors)
    value = variables.in_json(editor.value, editor.shape.takes_text_at)
    violations = []
    for path, message in SchemaCheck(schema).placed_violations(value):
        # A message may quote only a part of a secret, which the redactor would not recognise.
        if _holds_secret(value, path, variables):
            location = dotted_path(path) or "The arguments"
            message = (
                f"{location}: this value breaks the schema. Details are hidden, as it has a secret"
            )
        violations.append(editor.error_at(path, message))
    return Arguments(value, violations=violations)


def _value_errors(editor: Editor, variables: Variables) -> list[FieldError]:
    """Find unknown variables, and values of a recorded call that must be typed again."""
    errors = []
    for path, leaf in leaves(editor.value):
        location = dotted_path(path)
        text = as_string(leaf)
        # The record may have redacted or cut a key too.
        if editor.is_rerun and has_gap(f"{location} {text}"):
            errors.append(editor.error_at(path, f"{location}: {ASK_AGAIN}"))
            continue
        try:
            variables.in_text(text)
        except Refused as refusal:
            errors.append(editor.error_at(path, f"{location}: {refusal}"))
    return errors


def _holds_secret(value: Any, path: JsonPath, variables: Variables) -> bool:
    try:
        for key in path:
            value = value[key]
    except KeyError:
        return False
    text = jsontext.to_text(value)
    return bool(variables.redactor.for_pages(text) != text)
