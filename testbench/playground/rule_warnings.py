"""Why a planner rule would have no effect on the tools that are published now.

These are no errors: the tool may come later, or be on one of the bench's connections.
"""

from collections.abc import Iterator, Sequence
from difflib import get_close_matches

from registry.directory.published import Directory
from registry.lib.jsontext import storable
from registry.protocol import as_list, as_object
from registry.sources.base import Item

MAX_NAMES_SHOWN = 5


def tools_named(directory: Directory, name: str) -> list[Item]:
    """Find the tools with that original or exposed name, or that a route has renamed to it."""
    found = {tool.exposed_name: tool for each, tool in _names(directory) if each == name}
    return list(found.values())


def warnings_for(directory: Directory, tool_name: str, argument_names: Sequence[str]) -> list[str]:
    tools = tools_named(directory, tool_name)
    if not tools:
        warnings = [_missing_tool(directory, tool_name)]
    elif len(tools) > 1:
        exposed = ", ".join(tool.exposed_name for tool in tools[:MAX_NAMES_SHOWN])
        warnings = [
            f"Several tools are named {tool_name}, and the rule does nothing where more than one "
            f"is offered. An exposed name picks one: {exposed}."
        ]
    else:
        warnings = list(_argument_warnings(tools[0], argument_names))
    return [storable(warning) for warning in warnings]


def _names(directory: Directory) -> Iterator[tuple[str, Item]]:
    for bundle in directory.bundles.values():
        for tool in bundle.tools:
            yield tool.name, tool
            yield tool.exposed_name, tool
    for route in directory.routes.values():
        for selection in route.selections.values():
            for tool in selection.bundle.tools if selection.overrides else ():
                new_name = selection.overrides.get(tool.name, {}).get("name")
                if new_name and tool.name in selection.tool_names:
                    yield new_name, tool


def _missing_tool(directory: Directory, name: str) -> str:
    warning = f"No published tool is named {name}, so the rule does nothing on registered servers."
    similar = get_close_matches(name[:300], {each for each, _ in _names(directory)}, n=3)
    return f"{warning} Did you mean: {', '.join(similar)}?" if similar else warning


def _argument_warnings(tool: Item, argument_names: Sequence[str]) -> Iterator[str]:
    schema = as_object(tool.definition.get("inputSchema"))
    properties = as_object(schema.get("properties"))
    for name in dict.fromkeys(filter(None, argument_names)):
        if properties and name not in properties:
            yield f"The tool has no argument {name}. It has: {', '.join(properties)[:300]}."
    for name in as_list(schema.get("required")):
        if name not in argument_names:
            yield f"The tool requires {name}, for which the rule has no row, so it is never called."
