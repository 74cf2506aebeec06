"""Exporting and importing what the portal adds to a bundle's tools: exposed names, and hints."""

from typing import Any

from django.utils import timezone

from registry.catalog import names
from registry.changes.exposed_rows import names_in_use
from registry.lib.jsontext import JsonObject, storable
from registry.models import Bundle, Prompt, Tool
from registry.models.background_writes import background_write
from registry.protocol import as_object, is_list_of_strings
from registry.transfer.differences import Difference, of_mappings
from registry.transfer.entries import BadEntry

MEMBERS = ("exposedTools", "exposedPrompts", "hints")
HINT_MEMBERS = ("exampleQueries", "tags", "writtenExamples", "writtenBy")
# This keeps each transaction short, however many tools a bundle has.
HINTS_PER_WRITE = 500

_MODEL_OF_MEMBER: dict[str, Any] = {"exposedTools": Tool, "exposedPrompts": Prompt}


def export_members(bundle: Bundle) -> JsonObject:
    """Return those of MEMBERS that are not empty for this bundle."""
    members: JsonObject = {
        member: _irregular_names(model, bundle) for member, model in _MODEL_OF_MEMBER.items()
    }
    members["hints"] = dict(sorted(_stored_hints(bundle).items()))
    return {member: value for member, value in members.items() if value}


def _stored_hints(bundle: Bundle) -> dict[str, JsonObject]:
    """The hints of those of the bundle's tools that have any, by the tool's name."""
    if not bundle.pk:
        return {}
    tools = Tool.objects.filter(bundle=bundle).order_by().only("name", *Tool.hint_fields)
    with_hints = tools.exclude(example_queries=[], tags=[], written_examples=[])
    return {tool.name: tool.hints for tool in with_hints}


def _irregular_names(model: Any, bundle: Bundle) -> dict[str, str]:
    """Find the exposed names that clashed or were too long. The rest follow from the originals."""
    irregular = {}
    rows = model.objects.filter(bundle=bundle).values_list("name", "exposed_name")
    for name, exposed_name in sorted(rows):
        regular_name = names.wanted_name(bundle.bundle_id, bundle.tool_name_prefix, name)
        if exposed_name and exposed_name != regular_name:
            irregular[name] = exposed_name
    return irregular


class ImportedRows:
    """The names and hints that an entry would change. Making it only reads, and may raise BadEntry.

    An exposed name that is in use is never changed.
    """

    def __init__(self, bundle: Bundle, members: JsonObject, *, resets_hints: bool) -> None:
        """With `resets_hints`, a tool not named loses its hints, except model-written ones."""
        self._bundle = bundle
        self._names = {
            model: _names_to_reserve(model, bundle, member, as_object(members.get(member)))
            for member, model in _MODEL_OF_MEMBER.items()
        }
        hints = as_object(members.get("hints"))
        if resets_hints:
            hints = {name: {} for name in _stored_hints(bundle)} | hints
        self._hints = _changed_hints(bundle, hints)
        self.has_changes = any(self._names.values()) or bool(self._hints)

    def differences(self) -> list[Difference]:
        found: list[Difference] = []
        for member, model in _MODEL_OF_MEMBER.items():
            reserved = self._names[model]
            found += of_mappings(member, "Exposed names", {}, reserved, {}, reserved)
        after = dict(self._hints)
        stored = _stored_hints(self._bundle) if after else {}
        before = {name: hints for name, hints in stored.items() if name in after}
        return [*found, *of_mappings("hints", "Hints", before, after, before, after)]

    def write(self) -> None:
        """Store the names and the first hints, in the transaction that saves the bundle."""
        for model, exposed_names in self._names.items():
            rows = [
                self._new_row(model, name, exposed_name=exposed_name)
                for name, exposed_name in exposed_names.items()
            ]
            # A sync may have taken a name since the plan was made.
            model.objects.bulk_create(rows, ignore_conflicts=True)
        if self._hints:
            self._write_next_hints()

    def write_remaining_hints(self) -> None:
        while self._hints:
            with background_write():
                if not Bundle.objects.filter(pk=self._bundle.pk).exists():
                    return
                self._write_next_hints()

    def _write_next_hints(self) -> None:
        batch, self._hints = self._hints[:HINTS_PER_WRITE], self._hints[HINTS_PER_WRITE:]
        tools = [
            self._new_row(
                Tool,
                name,
                example_queries=hints["exampleQueries"],
                tags=hints["tags"],
                written_examples=hints.get("writtenExamples", []),
                written_by=hints.get("writtenBy", ""),
            )
            for name, hints in batch
        ]
        Tool.objects.bulk_create(
            tools,
            update_conflicts=True,
            unique_fields=["bundle", "name"],
            update_fields=Tool.hint_fields,
        )
        self._bundle.note_change()
        # Makes each process read the bundle's tools again.
        self._bundle.set_state(published_at=timezone.now())

    def _new_row(self, model: Any, name: str, **columns: Any) -> Any:
        """Make a tool's or a prompt's row, which counts as retired until a sync finds it."""
        return model(
            bundle=self._bundle,
            name=name,
            prefix=self._bundle.tool_name_prefix,
            definition={},
            retired_at=timezone.now(),
            **columns,
        )


def _names_to_reserve(model: Any, bundle: Bundle, member: str, given: JsonObject) -> dict[str, str]:
    """Pick the exposed names that are free, and whose tool or prompt has no row yet."""
    if not all(isinstance(name, str) and names.is_legal(name) for name in given.values()):
        raise BadEntry(f"{member}: {names.ID_RULE}")
    wanted = {storable(name): exposed_name for name, exposed_name in given.items()}
    if wanted and bundle.pk:
        for name in model.objects.filter(bundle=bundle).order_by().values_list("name", flat=True):
            wanted.pop(name, None)
    in_use = names_in_use(model, list(wanted.values()))
    return {name: exposed for name, exposed in wanted.items() if exposed not in in_use}


def _changed_hints(bundle: Bundle, given: JsonObject) -> list[tuple[str, JsonObject]]:
    """List the tools whose hints differ from the stored ones, each with its new hints."""
    stored = _stored_hints(bundle) if given else {}
    wanted = {
        name: _checked_hints(hints) | _written_hints(as_object(hints), stored.get(name, {}))
        for name, hints in zip(map(storable, given), given.values(), strict=True)
    }
    no_hints = _checked_hints({})
    return [(name, hints) for name, hints in wanted.items() if hints != stored.get(name, no_hints)]


def _checked_hints(given: Any) -> JsonObject:
    hints = {name: as_object(given).get(name) or [] for name in ("exampleQueries", "tags")}
    if not all(map(is_list_of_strings, hints.values())):
        raise BadEntry("hints: exampleQueries and tags must be lists of strings.")
    return hints


def _written_hints(given: JsonObject, stored: JsonObject) -> JsonObject:
    """An entry that says nothing of a model's examples keeps them."""
    source = given if "writtenExamples" in given else stored
    examples = source.get("writtenExamples") or []
    model_name = source.get("writtenBy") or ""
    if not (is_list_of_strings(examples) and isinstance(model_name, str)):
        raise BadEntry("hints: writtenExamples must be a list of strings, and writtenBy a string.")
    return {"writtenExamples": examples, "writtenBy": storable(model_name)} if examples else {}
