"""Warnings about entries that are valid, but most likely not what their author meant."""

from collections.abc import Iterator

from portal.apply.files import Entry, Path
from portal.policies.findings import unmatched_globs
from registry.access.decisions import Access
from registry.admin.route_preview import warnings_of
from registry.directory.published import Directory
from registry.lib.jsontext import JsonObject, to_text
from registry.protocol import as_list, as_object
from testbench.models.suites import APPLIED_FILE

# These hold code or documents, in which a placeholder's spelling may mean something else.
_FREE_TEXTS = ("source", "cases", "document", "tools", "prompts", "resources")

# The place within the entry, and the message.
EntryWarning = tuple[Path, str]


def unfilled_placeholders(filled: JsonObject) -> Iterator[EntryWarning]:
    for member, value in filled.items():
        if member not in _FREE_TEXTS and "${env:" in to_text(value):
            yield (
                (member,),
                "A placeholder is not filled here, so ${env:…} is stored as plain text.",
            )


def about_change(entry: Entry, directory: Directory) -> Iterator[EntryWarning]:
    """The warnings that the admin's forms would give, with the file's changes in `directory`."""
    if entry.kind.name == "route":
        yield from _about_route(entry, directory)
    elif entry.kind.name == "policy":
        yield from _about_policy(entry, directory)


def _about_route(entry: Entry, directory: Directory) -> Iterator[EntryWarning]:
    selections = directory.routes[entry.name].selections
    for position, written in enumerate(as_list(entry.members.get("bundles"))):
        place = ("bundles", position)
        members = as_object(written)
        if "allow" in members and members["allow"] is None:
            yield (*place, "allow"), "With no value, it allows every tool. For none, write []."
        bundle = directory.bundles.get(members.get("bundleId", written))
        # A new bundle's tools are not known before its first sync.
        if bundle is None or not bundle.tools:
            continue
        selection = selections.get(bundle.id)
        if selection is None:
            yield place, f"The route's team may use no tool of {bundle.id}."
        elif selection.allow != ():
            yield from ((place, warning.text) for warning in warnings_of(selection, ""))


def _about_policy(entry: Entry, directory: Directory) -> Iterator[EntryWarning]:
    policy = directory.policies.by_name.get(entry.name)
    if policy is None:
        return
    knows_all_tools = all(bundle.tools for bundle in directory.bundles_bound_by(policy))
    match = as_object(entry.members.get("match"))
    for warning in unmatched_globs(match, policy, Access(APPLIED_FILE, directory)):
        if warning.input_name != "tools" or knows_all_tools:
            yield ("match", warning.input_name), warning.text
