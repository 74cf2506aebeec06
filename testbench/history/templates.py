"""Reading a recorded call's template, which has its {{variables}} by name.

gateway/records/templates.py writes it.
"""

from dataclasses import dataclass
from typing import Any, Self

from gateway.models import Call
from gateway.records.bodies import has_gap
from registry.access.decisions import Access
from registry.lib import jsontext
from registry.lib.jsontext import JsonPath
from testbench.calls.calling import READ_RESOURCE
from testbench.history.recorded_calls import parse_body
from testbench.models import Environment
from testbench.variables import Variables, escaped

_NOT_KEPT = object()


@dataclass(frozen=True)
class StoredTemplate:
    # The arguments, or the URI, as they were typed and as the record has their values.
    typed: Any
    recorded: Any
    environment_id: int | None
    # Where a variable was read as JSON. Each step is a position, within an object too.
    json_paths: list[JsonPath]

    @classmethod
    def of(cls, call: Call) -> Self | None:
        if call.template is None:
            return None
        stored = jsontext.parse(call.template)
        json_paths = list(map(tuple, stored["jsonPaths"]))
        return cls(stored["typed"], _recorded(call), stored["environmentId"], json_paths)

    @property
    def is_whole(self) -> bool:
        return not has_gap(jsontext.to_text(self.typed))

    def environment(self, access: Access) -> Environment | None:
        """Find the environment that the call was made with, if the caller may use it."""
        environments = Environment.objects.open_to(access, "tester")
        return environments.filter(pk=self.environment_id or 0).first()

    def filled(self, variables: Variables | None = None) -> Any:
        """Return the recorded values, and fill each gap from the variables, or else with names."""
        return self._filled(self.typed, self.recorded, (), variables)

    def _filled(
        self, typed: Any, recorded: Any, path: JsonPath, variables: Variables | None
    ) -> Any:
        if isinstance(typed, dict):
            members = recorded if isinstance(recorded, dict) else {}
            return {
                key: self._filled(member, members.get(key, _NOT_KEPT), (*path, index), variables)
                for index, (key, member) in enumerate(typed.items())
            }
        if isinstance(typed, list):
            items = recorded if isinstance(recorded, list) else [_NOT_KEPT] * len(typed)
            return [
                self._filled(item, items[index], (*path, index), variables)
                for index, item in enumerate(typed)
            ]
        if recorded is not _NOT_KEPT and not has_gap(jsontext.to_text(recorded)):
            return recorded
        if variables is None:
            return typed
        return variables.in_json(typed, lambda _: path not in self.json_paths)


def _recorded(call: Call) -> Any:
    if call.method == READ_RESOURCE:
        return call.name
    arguments = parse_body(call.arguments)
    return arguments if isinstance(arguments, dict) else _NOT_KEPT


def is_replayable(call: Call) -> bool:
    """Whether the record has each value, or the name of the variable that gave it."""
    template = StoredTemplate.of(call)
    return call.replayable or (template is not None and template.is_whole)


def shown_arguments(call: Call) -> Any:
    """Return the recorded arguments, with its variable in place of a value that was redacted."""
    template = None if call.method == READ_RESOURCE else StoredTemplate.of(call)
    return template.filled() if template else parse_body(call.arguments)


def typed_input(call: Call) -> Any:
    """Return what to type to make the call again: its arguments, or its URI."""
    if template := StoredTemplate.of(call):
        return template.typed
    return escaped(call.name if call.method == READ_RESOURCE else parse_body(call.arguments))
