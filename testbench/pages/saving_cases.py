"""What the ways to save a case share: its name, choosing its suite, and adding it there."""

import re
from collections.abc import Collection
from typing import Any

from django.http import HttpResponse

from registry.catalog.catalogs import Target
from registry.lib.jsontext import JsonObject, storable
from testbench.models import Suite
from testbench.pages.navigation import bench_url, load_in_pane
from testbench.pages.suite_editing import (
    namesakes,
    new_suite,
    require_editable_suite,
    save_suite,
    target_choice_of,
    target_choices,
)
from testbench.pages.visits import Visit
from testbench.refusals import Refused
from testbench.suites import files
from testbench.suites.cases import read_cases


def name_for(text: str) -> str:
    return re.sub(r"\W+", "_", text).strip("_") or "case"


def posted_name(visit: Visit) -> str:
    # A name that starts with a dot would be no case.
    if name := visit.form.get("case", "").strip().lstrip("."):
        return name
    raise Refused("The case needs a name.")


def suite_choices(visit: Visit, targets: list[str]) -> dict[str, Any]:
    """The context of the list in which a user chooses a stored suite, or a new one's target."""
    suites = Suite.objects.open_to(visit.access, "tester")
    suites = suites.select_related("bundle", "route").defer("source")
    fitting = [suite for suite in suites if target_choice_of(suite) in targets]
    return {"suites": fitting, "targets": targets}


def targets_with_tools(visit: Visit, tools: Collection[tuple[str, str]]) -> list[str]:
    """List the user's `target_choices` that have all of these, each a bundle's ID and a name."""
    routes = visit.access.directory.routes

    def has_tool(choice: str, bundle_id: str, tool_name: str) -> bool:
        kind, _, name = choice.partition(":")
        if kind == "bundle":
            return name == bundle_id
        selection = routes[name].selections.get(bundle_id)
        return selection is not None and tool_name in selection.tool_names

    choices = target_choices(visit)
    return [choice for choice in choices if all(has_tool(choice, *tool) for tool in tools)]


def name_at(visit: Visit, target: Target, bundle_id: str, name: str) -> str:
    """A tool's name in a suite of that target. A bundle's suite has the server's own names."""
    catalog = visit.catalog_at(target)
    entry = catalog.tools.original(bundle_id, name) if catalog else None
    if entry is None:
        raise Refused(f"The {target.kind} {target.name} gives you no tool {name}.")
    return entry.name


def chosen_suite(visit: Visit, targets: list[str]) -> Suite:
    # A suite's ID, or the target of a new one.
    choice = visit.form.get("into", "")
    suite = require_editable_suite(visit, choice) if choice.isdigit() else new_suite(visit, choice)
    if target_choice_of(suite) not in targets:
        raise Refused("That suite is for another server.")
    if not suite.name:
        suite.name = storable(visit.form.get("suite", "").strip() or suite.target.name)
    return suite


def add_case(visit: Visit, suite: Suite, name: str, case: JsonObject) -> tuple[Suite, str]:
    """Add a case, with the portal's lock held. Returns its suite, and a message for the user."""
    # The form may have been sent before.
    for stored in [suite] if suite.pk else namesakes(suite):
        if stored_name := files.name_of_same_case(stored.source, name, case):
            return stored, f"The suite has it already, as {stored_name}."
    name = files.unused_name(suite.source, name)
    suite.source = files.with_case(suite.source, name, case)
    save_suite(visit, suite)
    return suite, f"Saved as the case {name}."


def show_suite(visit: Visit, suite: Suite, toast: str) -> HttpResponse:
    return load_in_pane(bench_url("suites", visit.server_query, suite=suite.pk), toast)


def show_case(visit: Visit, name: str, case: JsonObject) -> HttpResponse:
    """Show a case as text, for a suite file."""
    text = files.with_case("", name, case)
    # This refuses a case that could not run.
    read_cases(text)
    return visit.render("snippet", {"snippet": text})
