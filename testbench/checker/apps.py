"""The step that reads the pages of a server's MCP Apps."""

from registry.lib.jsontext import JsonObject
from registry.protocol import apps
from testbench.checker.grading import CheckContext
from testbench.checker.lists import counted
from testbench.raw_client.client import quoted


def tools_with_apps(context: CheckContext) -> list[JsonObject]:
    """List the tools that name an app, including those whose resourceUri is invalid."""
    listed = context.listed.get("tools", [])
    return [tool for tool in listed if apps.stated_page_uri(tool) is not None]


async def pages(context: CheckContext) -> str:
    # Each page's URI, with the name of the first tool that uses it.
    uris: dict[str, str] = {}
    for tool in tools_with_apps(context):
        if uri := apps.page_uri(tool):
            uris.setdefault(uri, tool["name"])
        else:
            stated = quoted(apps.stated_page_uri(tool))
            detail = f"The resourceUri of {quoted(tool['name'])} is {stated}."
            context.add_violation("app-resource", detail)
    for uri, name in uris.items():
        reply = await context.client.ask("resources/read", {"uri": uri})
        which = f"{quoted(uri)}, the app of {quoted(name)},"
        if reply.is_error:
            context.add_violation("app-resource", f"Reading {which} gave {reply.summary}.")
            continue
        try:
            apps.read_page(reply.result)
        except apps.InvalidPage as fault:
            context.add_violation("app-type", f"{which} cannot be shown: {fault}.")
    return counted(len(uris), "page")
