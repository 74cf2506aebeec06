"""Reading the pages of a server's apps in a sync, so that change control sees them change."""

import hashlib
from collections.abc import Awaitable, Callable

from mcp_types import INVALID_PARAMS, METHOD_NOT_FOUND

from registry import protocol
from registry.lib.jsontext import JsonObject
from registry.lib.large_json.reading import unpack
from registry.protocol import RpcError, apps
from registry.protocol.failures import UpstreamFailure, as_clause
from registry.secrets.redaction import Redactor
from registry.sources.base import APP_BODY, Contents, Problem
from registry.sources.mcp.connection import describe_error

MAX_PAGES = 200
# A longer page is most likely bundled code, of which a diff would tell a reviewer nothing.
MAX_KEPT_CHARACTERS = 20_000

_MISSING_CODES = (INVALID_PARAMS, METHOD_NOT_FOUND, protocol.RESOURCE_NOT_FOUND)


async def add_pages(
    contents: Contents,
    ask: Callable[[str, JsonObject], Awaitable[JsonObject]],
    redactor: Redactor,
    problems: list[Problem],
) -> list[str]:
    """Put each page into the bodies. Returns the keys of those that could not be read just now."""
    tools_by_uri = {uri: tool["name"] for tool in contents.tools if (uri := apps.page_uri(tool))}
    listed = {resource["uri"]: resource for resource in contents.resources}
    if len(tools_by_uri) > MAX_PAGES:
        message = f"The server has over {MAX_PAGES} apps. Changes in the rest are not noticed."
        problems.append(Problem("warning", message))
    unread = []
    for uri in sorted(tools_by_uri)[:MAX_PAGES]:
        try:
            result = await unpack(await ask("resources/read", {"uri": uri}))
            page = apps.read_page(redactor.reply(result), listed.get(uri))
        except apps.InvalidPage as fault:
            cause = str(fault)
        except RpcError as error:
            cause = f"it answered {describe_error(error)}"
            if error.code not in _MISSING_CODES:
                unread.append(APP_BODY + uri)
        except UpstreamFailure as failure:
            cause = as_clause(failure)
            unread.append(APP_BODY + uri)
        else:
            contents.bodies[APP_BODY + uri] = {"app": _summary_of(page)}
            continue
        message = f"The app {uri[:200]} cannot be shown: {cause}."
        problems.append(Problem("warning", message, tools_by_uri[uri]))
    return unread


def _summary_of(page: apps.Page) -> JsonObject:
    html = page.html
    if len(html) > MAX_KEPT_CHARACTERS:
        digest = hashlib.sha256(html.encode(errors="surrogatepass")).hexdigest()
        html = f"{len(html):,} characters, with the SHA-256 {digest}"
    return {"html": html, "csp": page.domains, "permissions": page.permissions}
