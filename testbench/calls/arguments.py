"""From what an editor holds to the arguments that are sent, and what speaks against them."""

from dataclasses import dataclass, field
from functools import reduce
from typing import Any

from gateway.records.bodies import has_gap
from registry.lib import jsontext
from registry.lib.jsontext import JsonObject, JsonPath
from registry.lib.schemas import SchemaCheck
from testbench.forms.editor import Editor, Fault, dotted
from testbench.forms.fields import ASK_AGAIN
from testbench.forms.values import leaves
from testbench.refusals import Refused
from testbench.variables import Variables


@dataclass(frozen=True)
class Arguments:
    value: JsonObject = field(default_factory=dict)
    # With one of these, nothing can be sent.
    faults: list[Fault] = field(default_factory=list)
    # With these, it can be sent anyway.
    violations: list[Fault] = field(default_factory=list)


def prepare(editor: Editor, schema: JsonObject, variables: Variables) -> Arguments:
    if faults := editor.unreadable or _faults(editor, variables):
        return Arguments(faults=faults)
    value = variables.in_json(editor.value, editor.shape.takes_text_at)
    violations = []
    for path, message in SchemaCheck(schema).placed_violations(value):
        # A message quotes the value, and may quote only a part of it.
        if _holds_secret(value, path, variables):
            message = f"{dotted(path) or 'The arguments'}: a value with a secret breaks the schema"
        violations.append(editor.fault_at(path, message))
    return Arguments(value, violations=violations)


def _faults(editor: Editor, variables: Variables) -> list[Fault]:
    faults = []
    for path, leaf in leaves(editor.value):
        text = leaf if isinstance(leaf, str) else ""
        try:
            if editor.is_rerun and has_gap(f"{dotted(path)} {text}"):
                raise Refused(ASK_AGAIN)
            variables.in_text(text)
        except Refused as refusal:
            faults.append(editor.fault_at(path, f"{dotted(path)}: {refusal}"))
    return faults


def _holds_secret(value: Any, path: JsonPath, variables: Variables) -> bool:
    try:
        text = jsontext.to_text(reduce(lambda holder, key: holder[key], path, value))
    except KeyError:
        return False
    return bool(variables.redactor.known(text) != text)
